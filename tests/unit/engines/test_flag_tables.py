import json
from dataclasses import replace
from importlib import resources

import pytest

from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.engines.base import Launch
from dflash_operator.engines.flags.registry import GRAMMARS, arguments_of
from dflash_operator.engines.flags.table import FlagTable, table_of
from dflash_operator.engines.profile import Ability
from dflash_operator.engines.registry import ENGINES, PROFILES
from dflash_operator.methods.registry import METHODS
from hack.flag_tables import as_text

RELEASES = [(engine, release) for engine in ENGINES for release in table_of(engine).releases]
LAUNCH = Launch("/target", ("a", "b"), 8000, 2, 120, max_model_len=4096, max_num_seqs=8)


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_has_a_table_up_to_its_newest_release_as_the_generator_writes_it(engine):
    table = table_of(engine)
    assert table.releases[-1] == PROFILES[engine].newest_known
    stored = resources.files("dflash_operator.engines.flags").joinpath(f"{engine}.json").read_text()
    assert as_text({release: list(table.rows(release)) for release in table.releases}) == stored


def test_a_flag_that_goes_and_returns_is_in_just_its_releases():
    flag = {"names": ["--a"]}
    table = FlagTable(json.loads(as_text({(1, 0, 0): [flag], (1, 1, 0): [], (1, 2, 0): [flag | {"type": "int"}]})))
    assert table.releases_with("--a") == [(1, 0, 0), (1, 2, 0)]
    assert [list(table.nearest(each).flags) for each in ((0, 9, 0), (1, 1, 5), None)] == [["--a"], [], ["--a"]]


@pytest.mark.parametrize(("engine", "release"), RELEASES)
def test_each_release_takes_what_the_operator_renders(engine, release):
    drafting = replace(LAUNCH, num_speculative_tokens=3, reasoning_parser="qwen3", tool_call_parser="qwen3_coder")
    launches = [LAUNCH]
    for name, method in METHODS.items():
        if engine in method.engines and (not method.ability or PROFILES[engine].can(method.ability, release)):
            launches.append(
                replace(drafting, method=name, drafter_path=None if method.drafts_from_text else "/drafter")
            )
    if PROFILES[engine].can(Ability.TOKENS_BY_CONCURRENCY, release):
        launches.append(replace(launches[-1], schedule=(ScheduleEntry(upTo=4, tokens=3), ScheduleEntry(tokens=0))))
    for launch in launches:
        flags = tuple(each for each in ENGINES[engine].arguments(launch) if each != launch.target_path)
        assert arguments_of(engine, release, flags).faults == []


@pytest.mark.parametrize("engine", ENGINES)
def test_the_flags_and_values_that_a_grammar_names_exist(engine):
    grammar, table = GRAMMARS[engine], table_of(engine)
    named = (*grammar.repo_flags, *grammar.corrections, *grammar.needs, *grammar.needs.values())
    assert [flag for flag in (*named, *grammar.retired_variables.values()) if not table.releases_with(flag)] == []
    flags = {"backend": "--attention-backend", "kv_dtype": "--kv-cache-dtype", "quantization": "--quantization"}
    limited = {
        (flag, each) for limit in grammar.limits for key, flag in flags.items() for each in limit.when.get(key, ())
    }
    assert [(flag, each) for flag, each in limited if not table.releases_with(flag, each)] == []
