# The text of `tpuslice SUBCOMMAND --help` as roff.

function print_subcommands(    command, line, listing, words, count)
{
	command = tpuslice " --help"
	while ((command | getline line) > 0) {
		listing = line == "Subcommands:" || (listing && line != "")
		if (listing && split(line, words, " ") > 1 && words[1] != "help") {
			print_help(words[1])
			count++
		}
	}
	if (!count)
		fail(command " lists no subcommand")
}

function print_option(line,    form)
{
	match(line, /--[^ ]+( [^ a-z]+ )?/)
	form = substr(line, RSTART, RLENGTH)
	line = substr(line, RSTART + RLENGTH)
	sub(/^ +/, "", line)
	print ".TP\n.B " escape(form) "\n" escape(line)
}

function print_help(name,    command, line, part)
{
	command = tpuslice " " name " --help"
	while ((command | getline line) > 0) {
		if (sub(/^Usage: /, "", line))
			print ".SS " escape(line)
		else if (line == "Options:" || line == "Examples:")
			part = line
		else if (part == "Options:" && line ~ /^  --/)
			print_option(line)
		else if (line != "" && part != "Options:")
			print (part ? escape(substr(line, 3)) : inline(line))
		if (line == "Examples:")
			begin_example()
	}
	close(command)
	if (part == "Examples:")
		end_example()
}
