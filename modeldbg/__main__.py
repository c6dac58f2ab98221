from modeldbg.cli import main

main()
