from alearn.cli import main

main()
