from neurocli.cli.entry import main

main()
