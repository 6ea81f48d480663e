"""One module for each group of commands. Each imports the engine inside its functions, so that --help is quick."""
