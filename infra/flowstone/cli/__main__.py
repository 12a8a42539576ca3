from flowstone.cli.main import main

main()
