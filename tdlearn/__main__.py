import sys

from tdlearn.cli import main

sys.exit(main())
