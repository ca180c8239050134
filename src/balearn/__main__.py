import sys

from balearn.cli.main import main

sys.exit(main())
