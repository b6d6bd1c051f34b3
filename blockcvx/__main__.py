from blockcvx.cli import main

main()
