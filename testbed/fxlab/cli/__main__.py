from fxlab.cli import main

main()
