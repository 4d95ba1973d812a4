# Makes a man page of a template, which is roff but for these lines:
#   @markdown FILE    the page of the manual, as DESCRIPTION if it is the first
#   @subcommands      the --help of each subcommand of the program in the variable tpuslice

$1 == "@markdown" { print_markdown($2); next }
$1 == "@subcommands" { print_subcommands(); next }
{ print replace($0, "@VERSION@", version) }

function fail(message)
{
	print FILENAME ": " message >"/dev/stderr"
	exit 1
}
