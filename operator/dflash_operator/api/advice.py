"""Commands that findings and verdicts recommend."""

import shlex


def recover_command(target: str, drafter: str) -> str:
    return f"`{shlex.join(['dflashctl', 'recover', '--target', target, '--drafter', drafter, '--out', 'config.json'])}`"
