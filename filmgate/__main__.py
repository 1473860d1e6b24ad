from filmgate.cli.app import main

main()
