"""dflashctl: one file a subcommand, imported only when it runs."""
