from uffmig.cli.app import main

main()
