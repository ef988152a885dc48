import sys

from dflash_operator.cli.main import main

sys.exit(main())
