from neurocli.cli.main import main

main()
