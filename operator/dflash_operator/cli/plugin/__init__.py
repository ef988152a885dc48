"""What status, history and retry share. Only `arguments` is imported before a command runs, so --help is quick."""
