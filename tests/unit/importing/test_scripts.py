import subprocess

import pytest

from dflash_operator.importing.shell import Script
from dflash_operator.importing.workload import FileContext, Notes
from tests.unit.importing.support import imported, variables

SCRIPTS = [
    "show a\\ b 'c $D' \"e \\\" \\$f \\g\" '' \"\" h#i # j 'k",
    'A=\'1  2\'; B=$A; show $A "$B" x${A}y "x${A}y"',
    'E=; show $E "$E" ${E:-d} ${E-d} ${E:+x} "${U:-a b}" ${U:-a b} ${U:-${V:-deep}} ${U:+x} ${W:=w} $W',
    'A=(x "y z" # it\'s a comment\n  --k=\'{"a": 1}\'\n); A+=(last); N=(); show "${A[@]}" "${N[@]}" ${A[*]}',
    'K=3\nshow "{\\"k\\": $K}" \'{"k": \'$K\'}\' \\\n  mid\\\ndle',
    "A=a; A+=b; export A B=$A; readonly C='c d'; show $A $B \"$C\"",
    "cat >/dev/null <<-'END'\n\tshow not this; it's text\n\tEND\nshow this 2>&1 </dev/null",
    "A=1; unset A; A=2 show x${A}y",
    "main() {\n  local A=1\n  show $A\n}\nmain",
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_words_are_those_that_bash_gives(script):
    program = f"show() {{ printf '%s\\0' \"$@\"; }}\n{script}"
    printed = subprocess.run(["/bin/bash", "-c", program], env={"PATH": "/bin"}, capture_output=True, check=True).stdout
    [words] = [each.words[1:] for each in Script(FileContext({}), Notes(), {}).run(script) if each.words[0] == "show"]
    assert words == printed.decode().split("\0")[:-1]


def test_only_exported_variables_reach_the_engine():
    done = imported("export A=1\nB=2\nC=3\nexport C\nM=a/b\nD=4 env E=5 vllm serve $M")
    assert done.engine["env"] == variables(A="1", C="3", D="4", E="5")
    assert "B: the script sets it, but does not export or use it" in done.err
    assert imported("set -ea\nB=2\nvllm serve a/b").engine["env"] == variables(B="2")


def test_nothing_is_run_and_the_users_environment_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SEED", "from-outside")
    witness = tmp_path / "ran"
    script = f"touch {witness}\nexport A=$(touch {witness}) B=`touch {witness}` SEED\nvllm serve a/b --seed $SEED"
    done = imported(script)
    assert not witness.exists()
    assert done.engine == {"name": "vllm", "extraArgs": ["--dtype=auto"]}
    assert "from-outside" not in done.err
    assert "--seed=7" in imported(script, "--env", "SEED=7").engine["extraArgs"]


def test_a_default_applies_unless_the_variable_is_given():
    script = "vllm serve ${MODEL:-a/b}"
    assert imported(script).spec["target"] == {"uri": "hf://a/b"}
    assert "$MODEL: taken as unset" in imported(script).err
    assert imported(script, "-e", "MODEL=c/d").spec["target"] == {"uri": "hf://c/d"}


def test_conditions_are_reported_and_not_guessed():
    done = imported(
        "N=1\nif [ -e /big ]; then\n  N=2\nfi\n[ -e /huge ] && N=3\nif true; then\n  vllm serve a/b --seed $N\nelse\n"
        "  vllm serve c/d\nfi"
    )
    assert (done.spec["target"], done.engine["extraArgs"]) == ({"uri": "hf://a/b"}, ["--seed=1", "--dtype=auto"])
    assert "N on line 3; N on line 5: skipped" in done.err
    assert "Line 9 starts the engine in another way" in done.err
