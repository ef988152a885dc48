"""How well, and how fast, `dflashctl recover` finds a config."""
