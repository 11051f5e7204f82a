import sys

from turnprint_infra.cli import main

sys.exit(main())
