from polymode.cli import main

raise SystemExit(main())
