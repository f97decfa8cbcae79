from mtpfarm.cli.program import main

main()
