"""`python -m streamvem_service` is the `streamvem` command."""

from streamvem_service.cli import main

main()
