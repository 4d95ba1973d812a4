/* Copies of the site's files, edited so that every other byte stays as it was. */
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tools/tpuslice/setup/setup.h"

#define MAX_BYTES (64 << 20)

static void read_lines(struct tpu_setup_plan *plan, struct tpu_setup_file *file)
{
	struct tpu_error err;
	struct stat status;
	size_t length;
	char *copy;

	if (tpu_file_read(file->path, MAX_BYTES, &file->before, &length, &err) != TPU_OK) {
		if (err.code != TPU_NOT_FOUND)
			tpu_setup_refuse(plan, "%s", err.text);
		file->before = NULL;
		return;
	}
	if (strlen(file->before) != length)
		tpu_setup_refuse(plan, "%s has NUL bytes, as UTF-16 does; save it as UTF-8 text",
				 file->path);
	if (stat(file->path, &status) == 0)
		file->mode = status.st_mode & 0755;
	copy = tpu_strdup(file->before);
	file->lines = tpu_alloc(length + 1, sizeof(*file->lines));
	for (char *rest = copy; rest && *rest;)
		file->lines[file->n_lines++] = tpu_strdup(strsep(&rest, "\n"));
	free(copy);
}

struct tpu_setup_file *tpu_setup_file(struct tpu_setup_plan *plan, const char *path)
{
	struct tpu_setup_file **file = &plan->files;

	while (*file && strcmp((*file)->path, path) != 0)
		file = &(*file)->next;
	if (!*file) {
		*file = tpu_alloc(1, sizeof(**file));
		**file = (struct tpu_setup_file){ .path = tpu_strdup(path), .mode = 0644 };
		read_lines(plan, *file);
	}
	return *file;
}

struct tpu_setup_file *tpu_setup_file_beside(struct tpu_setup_plan *plan, const char *name)
{
	char *path = tpu_path_beside(plan->conf.path, name);
	struct tpu_setup_file *file = tpu_setup_file(plan, path);

	free(path);
	return file;
}

static void replace(char **line, char *text)
{
	free(*line);
	*line = text;
}

void tpu_setup_empty(struct tpu_setup_file *file)
{
	for (size_t i = 0; i < file->n_lines; i++)
		replace(&file->lines[i], NULL);
	tpu_text_clear(&file->appended);
}

/* The first of its lines; NULL if the file is no longer as it was read. */
static char **lines_of(struct tpu_setup_plan *plan, const struct tpu_slurm_line *line)
{
	struct tpu_setup_file *file = tpu_setup_file(plan, line->file);

	if (line->last <= file->n_lines)
		return &file->lines[line->first - 1];
	tpu_setup_refuse(plan, "%s ends in the middle of a line, or has just changed", line->file);
	return NULL;
}

void tpu_setup_remove(struct tpu_setup_plan *plan, const struct tpu_slurm_line *line)
{
	char **lines = lines_of(plan, line);

	for (uint32_t i = 0; lines && i <= line->last - line->first; i++)
		replace(&lines[i], NULL);
}

/* Without the comment, and the space before that. */
static int statement_length(const char *text)
{
	size_t length = strcspn(text, "#");

	while (length && strchr(" \t\r", text[length - 1]))
		length--;
	return (int)length;
}

/* False if the key is not on it, or its value runs on into the next line. */
static bool change(char **line, const char *key, const char *value)
{
	char *statement = tpu_format("%.*s", statement_length(*line), *line);
	size_t length = 0;
	const char *old = tpu_slurm_line_find(statement, key, &length);
	int start = old ? (int)(old - statement) : 0;
	const char *rest = *line + start + length;
	bool is_whole = old && (!length || old[length - 1] != '\\');

	free(statement);
	if (!is_whole)
		return false;
	while (!value && start && strncasecmp(*line + start, key, strlen(key)) != 0)
		start--;
	while (!value && start && strchr(" \t", (*line)[start - 1]))
		start--;
	if (!value && !start && !statement_length(rest))
		replace(line, NULL);
	else
		replace(line, tpu_format("%.*s%s%s", start, *line, value ? value : "", rest));
	return true;
}

void tpu_setup_set(struct tpu_setup_plan *plan, const struct tpu_slurm_line *line, const char *key,
		   const char *value)
{
	char **lines = lines_of(plan, line);
	uint32_t last = line->last - line->first;
	size_t length;

	for (uint32_t i = 0; lines && i <= last; i++)
		if (lines[i] && change(&lines[i], key, value))
			return;
	if (tpu_slurm_line_find(line->text, key, &length)) {
		tpu_setup_refuse(plan, "%s:%u: put the value of %s on one line", line->file,
				 line->first, key);
	} else if (lines && lines[last] && value) {
		int end = statement_length(lines[last]);

		replace(&lines[last], tpu_format("%.*s %s=%s%s", end, lines[last], key, value,
						 lines[last] + end));
	}
}

/* One that shares its line stays, where ours overrides it. */
void tpu_setup_set_aside(struct tpu_setup_plan *plan, const struct tpu_slurm_setting *setting)
{
	const struct tpu_slurm_line *line = &plan->conf.lines[setting->line];
	char **lines = lines_of(plan, line);

	if (lines && *lines && line->first == line->last &&
	    strchr(line->text, '=') == strrchr(line->text, '='))
		replace(lines, tpu_format(TPU_SET_ASIDE "%s", *lines));
}

bool tpu_setup_in_fragment(const struct tpu_slurm_line *line)
{
	return strcmp(basename(line->file), TPU_FRAGMENT_NAME) == 0;
}

struct tpu_setup_file *tpu_setup_fragment(struct tpu_setup_plan *plan)
{
	for (size_t i = 0; i < plan->conf.n_files; i++)
		if (strcmp(basename(plan->conf.files[i]), TPU_FRAGMENT_NAME) == 0)
			return tpu_setup_file(plan, plan->conf.files[i]);
	return NULL;
}

const struct tpu_slurm_setting *tpu_setup_theirs(const struct tpu_setup_plan *plan, const char *key)
{
	const struct tpu_slurm_conf *conf = &plan->conf;

	for (size_t i = conf->n_settings; i--;)
		if (!strcasecmp(conf->settings[i].key, key) &&
		    !tpu_setup_in_fragment(&conf->lines[conf->settings[i].line]))
			return &conf->settings[i];
	return NULL;
}

void tpu_setup_note(struct tpu_setup_plan *plan, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = tpu_vformat(format, args);
	va_end(args);
	tpu_make_printable(text);
	tpu_json_push(plan->notes, json_object_new_string(text));
	free(text);
}

void tpu_setup_write(struct tpu_setup_plan *plan, const char *name, const char *text, mode_t mode)
{
	char *path = tpu_format("%s/%s", plan->output, name);
	char *directory = tpu_path_beside(path, ".");

	directory[strlen(directory) - strlen("/.")] = '\0';
	if (!plan->failure.code && tpu_directory_make(directory, 0755, &plan->failure) == TPU_OK)
		tpu_file_replace(path, text, mode, &plan->failure);
	free(directory);
	free(path);
}

static void write_diff(struct tpu_setup_plan *plan, const struct tpu_setup_file *file)
{
	char *before = file->before ? tpu_format("%s/before/%s", plan->output, file->name)
				    : tpu_strdup("/dev/null");
	char *after = tpu_format("%s/%s", plan->output, file->name);
	char *diff = tpu_format("%s.diff", after);
	char *argv[] = { "diff", "-u", "-L", file->path, "-L", file->path, before, after, NULL };
	posix_spawn_file_actions_t output;
	int status = 0;
	pid_t pid;

	posix_spawn_file_actions_init(&output);
	posix_spawn_file_actions_addopen(&output, STDOUT_FILENO, diff, O_WRONLY | O_CREAT | O_EXCL,
					 file->mode & 0644);
	if (posix_spawnp(&pid, argv[0], &output, NULL, argv, environ) != 0 ||
	    waitpid(pid, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1)
		tpu_setup_refuse(plan, "cannot write %s with diff; is diffutils installed?", diff);
	posix_spawn_file_actions_destroy(&output);
	free(before);
	free(after);
	free(diff);
}

static char *unused_name(const struct tpu_setup_plan *plan, const char *path)
{
	char *name = tpu_strdup(basename(path));

	for (unsigned n = 2;; n++) {
		char *written = tpu_format("%s/%s", plan->output, name);
		bool is_free = access(written, F_OK) != 0;

		free(written);
		if (is_free)
			return name;
		replace(&name, tpu_format("%u-%s", n, basename(path)));
	}
}

void tpu_setup_write_files(struct tpu_setup_plan *plan)
{
	for (struct tpu_setup_file *file = plan->files; file && !plan->failure.code;
	     file = file->next) {
		struct tpu_text after = { 0 };
		char *kept;

		for (size_t i = 0; i < file->n_lines; i++)
			if (file->lines[i])
				tpu_text_printf(&after, "%s\n", file->lines[i]);
		tpu_text_printf(&after, "%s", tpu_text_peek(&file->appended));
		/* Other machines may lack one of ours. The script always needs slurm.conf, the
		 * first. */
		if (file->is_inert || file == plan->files ||
		    strcmp(tpu_text_peek(&after), file->before ? file->before : "") != 0) {
			file->name = unused_name(plan, file->path);
			kept = tpu_format("before/%s", file->name);
			tpu_setup_write(plan, file->name, tpu_text_peek(&after), file->mode);
			if (file->before)
				tpu_setup_write(plan, kept, file->before, file->mode);
			if (!plan->failure.code && (file->before || !file->is_inert))
				write_diff(plan, file);
			free(kept);
		}
		tpu_text_clear(&after);
	}
}

void tpu_setup_clear_files(struct tpu_setup_plan *plan)
{
	for (struct tpu_setup_file *file; (file = plan->files); free(file)) {
		plan->files = file->next;
		tpu_setup_empty(file);
		free(file->lines);
		free(file->path);
		free(file->before);
		free(file->name);
	}
}
