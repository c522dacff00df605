import sys

from gbdtlr_export.cli import main

sys.exit(main())
