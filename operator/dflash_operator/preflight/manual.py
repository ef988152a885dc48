"""The manual's page of finding codes: python -m dflash_operator.preflight.manual > docs/findings.md"""

from dflash_operator.preflight.verdict import SUBJECTS, rules_of

_HEAD = """\
# Finding codes

<!-- Generated from the rules: python -m dflash_operator.preflight.manual > docs/findings.md -->

What [`dflashctl check`](commands.md#check) and the preflight Job can report. An `error` refuses the setup, a `warning`
is suspicious and passes, and an `info` reports what was estimated or not checked. The codes are stable; each finding
also gives the values that were found, and a fix.
"""


def page() -> str:
    parts = [_HEAD]
    for subject in SUBJECTS:
        rows = "".join(f"| `{rule.code}` | {rule.severity} | {rule.summary} |\n" for rule in rules_of(subject))
        parts.append(f"## {subject.__doc__}\n\n| Code | Severity | Meaning |\n|---|---|---|\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
