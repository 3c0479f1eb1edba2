import sys

from bcofast.cli import main

sys.exit(main())
