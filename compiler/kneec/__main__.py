from kneec.cli import main

main()
