"""One module for each subcommand. Each defines `app`, a `typer.Typer`."""
