from bum_jax.cli import main

raise SystemExit(main())
