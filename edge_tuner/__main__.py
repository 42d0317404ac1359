from edge_tuner.cli.main import main

main()
