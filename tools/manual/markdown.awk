# As much Markdown as the manual uses, as roff. A table becomes a list, which fits any width.

# A link to another page names the file, since a man page cannot follow it.
function drop_links(text,    link, done, page)
{
	while (match(text, /\[[^]]+\]\([^)]+\)/)) {
		done = done substr(text, 1, RSTART - 1)
		split(substr(text, RSTART + 1, RLENGTH - 2), link, /\]\(/)
		text = substr(text, RSTART + RLENGTH)
		page = link[2]
		sub(/#.*/, "", page)
		done = done link[1] (page == "" || index(link[1], page) ? "" : " (" page ")")
	}
	return done text
}

function inline(text,    parts, count, i, done)
{
	count = split(escape(drop_links(text)), parts, "`")
	for (i = 1; i <= count; i++)
		done = done (i % 2 ? replace(parts[i], "*", "") : "\\fB" parts[i] "\\fR")
	return done
}

function split_row(line, cells)
{
	return split(substr(line, 2, length(line) - 2), cells, / *\| */)
}

# The last cell is the row's text. Those before it follow, each under its column's name.
function print_row(line, names,    cells, count, i)
{
	count = split_row(line, cells)
	for (i = 1; i <= count; i++)
		gsub(/^ +| +$/, "", cells[i])
	print ".TP 7\n" inline(cells[1])
	if (cells[count] != "")
		print inline(count > 2 && names[count] !~ /Meaning|Note/ ? \
			names[count] ": " cells[count] : cells[count]) "\n.br"
	for (i = 2; i < count; i++)
		if (cells[i] != "")
			print inline(names[i] ": " cells[i]) "\n.br"
}

function print_prose(line, opens_paragraph)
{
	if (line ~ /^# / && !titles_seen++)
		print ".SH DESCRIPTION"
	else if (sub(/^##? /, "", line))
		print ".SH " escape(toupper(replace(line, "`", "")))
	else if (sub(/^#+ /, "", line))
		print ".SS " inline(line)
	else if (sub(/^- /, "", line))
		print ".IP \\(bu 2\n" inline(line)
	else if (match(line, /^[0-9]+\. /))
		print ".IP " substr(line, 1, RLENGTH) "4\n" inline(substr(line, RLENGTH + 1))
	else if (sub(/^ */, "", line) && line != "")
		print (opens_paragraph ? ".PP\n" : "") inline(line)
}

function print_markdown(path,    line, previous, in_example, names, status)
{
	while ((status = (getline line <path)) > 0) {
		if (line ~ /^ *```/ && (in_example = !in_example))
			begin_example()
		else if (line ~ /^ *```/)
			end_example()
		else if (in_example)
			print escape(line)
		else if (line !~ /^\|/)
			print_prose(line, previous == "")
		else if (previous !~ /^\|/)
			split_row(replace(line, " |", "|"), names)
		else if (line !~ /^\|-/)
			print_row(line, names)
		previous = line
	}
	if (status < 0)
		fail("cannot read " path)
	close(path)
}
