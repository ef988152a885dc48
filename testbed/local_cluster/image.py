"""What stands in for a container image."""

from dataclasses import dataclass, field
from pathlib import Path

IN_EVERY_IMAGE = ("sh", "sleep", "true", "/bin/sh")


@dataclass
class Image:
    programs: dict = field(default_factory=dict)  # A container's command[0] -> the host's argv to run for it.
    env: dict = field(default_factory=dict)
    workdir: Path = Path(__file__).parents[2]  # The repository, so that `python -m testbed...` works.
    runs_as_root: bool = True  # As the engines' images do.

    def resolve(self, program):
        """Return the host's argv for a program, or None if the image lacks it."""
        return self.programs.get(program, [program] if program in IN_EVERY_IMAGE else None)
