"""Puts the stand-in where the real image has its entry point, which the operator's command imports."""

from testbed.standins.fake_sglang.command import main

if __name__ == "__main__":
    main()
