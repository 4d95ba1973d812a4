#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "tests/unit/configs.h"

#define POD EXEC_FABRIC "Pod=p Generation=tpu7x\n"
#define CUBE POD "Cube=c Pod=p Nodes=t[0-15]\n"
#define STATIC "Fabric=static\n"
#define STATIC_POD STATIC "Pod=p Generation=v5p\n"
#define NEW "Generation=tpu9 Like=tpu7x"
#define COMPUTE_POD "Pod=p Generation=tpu7x\nCube=c Pod=p Nodes=t[0-15]\n"

START_TEST(settings_have_defaults_units_and_a_last_word)
{
	struct tpu_config *config = parse_config(
		STATIC "FallbackAfter=5m MaxRecoveries=9\n"
		       "DefaultFallback=4x4x8,4x4x4 DefaultHealth=Healthy AllowPlainJobs=yes\n"
		       "ComputeEndpoint=https://h/v1/ MaxRecoveries=2\n");

	ck_assert_uint_eq(config->form_timeout_s, 420);
	ck_assert_uint_eq(config->fallback_after_s, 300);
	ck_assert_uint_eq(config->max_recoveries, 2);
	ck_assert_uint_eq(config->default_fallback.n_shapes, 2);
	ck_assert_int_eq(config->default_health, TPU_HEALTH_HEALTHY);
	ck_assert(config->allow_plain_jobs);
	ck_assert_str_eq(config->compute_endpoint, "https://h/v1");
	ck_assert_ptr_null(config->chain_prolog);
	ck_assert_str_eq(config->warnings, "f:4: MaxRecoveries replaces the one at f:2\n");
	tpu_config_destroy(config);
}

START_TEST(files_as_people_save_them_read_like_a_clean_one)
{
	static const char clean[] = "Fabric=static\nPod=p Generation=v5p\n"
				    "Slice=s Pod=p Topology=2x2x2 Nodes=a,b\n";
	static const char *const variants[] = {
		clean,
		"\xef\xbb\xbf"
		"Fabric=static\r\nPod=p Generation=v5p\r\nSlice=s Pod=p Topology=2x2x2 "
		"Nodes=a,b\r\n",
		"Fabric=static\rPod=p Generation=v5p\rSlice=s Pod=p Topology=2x2x2 Nodes=a,b",
		"\tFABRIC\t=\tstatic\t\npod = p\xc2\xa0generation =v5p\n\n"
		"slice= s POD=p topology=2x2x2 nodes=a, b  ",
		"Fabric=\"static\"\nPod='p' Generation = \"v5p\"\nSlice=s Pod=p Topology=2x2x2 "
		"Nodes='a,b'",
		"# it's a \"pod\nFabric=static#x\nPod=p \\ # more\r\n Generation=v5p\n"
		"Slice=s Pod=p Topology=2x2x2 Nodes=a,\\\n   b # end",
	};

	for (size_t i = 0; i < TPU_COUNT(variants); i++) {
		struct tpu_config *config = parse_config(variants[i]);

		ck_assert_str_eq(config->flattened, clean);
		ck_assert_uint_eq(tpu_inventory_host(&config->inventory, "b"), 1);
		tpu_config_destroy(config);
	}
}

START_TEST(a_site_defines_a_generation_by_its_differences)
{
	struct tpu_config *config =
		parse_config(EXEC_FABRIC NEW " PciDevice=0x00ab Chiplets=1 CoresPerChip=1 "
					     "MaxChips=16384\nPod=p Generation=tpu9\n"
					     "Cube=c Pod=p Nodes=t[0-15]");
	const struct tpu_generation *defined = config->inventory.pods[0].generation;
	struct tpu_shape large = { 3, { 16, 32, 32 } };
	struct tpu_text many = { 0 };
	struct tpu_error err;

	ck_assert(defined->pci_device == 0xab && defined->chiplets == 1 && defined->vfio);
	ck_assert_int_eq(tpu_shape_check(NULL, large, NULL), TPU_OK);
	ck_assert_str_eq(tpu_accelerator_type(defined, large).text, "tpu9-16384");
	tpu_config_destroy(config);

	/* Jobs point to it across a reconfigure. */
	tpu_config_destroy(parse_config(NEW));
	ck_assert(tpu_generation_find("tpu9") == defined && defined->chiplets == 2);

	ck_assert(tpu_config_parse("f", EXEC_FABRIC "Pod=p Generation=tpu9", &config, &err));
	assert_contains(err.text, "f:2: no earlier line defines generation tpu9");
	for (int i = 0; i < TPU_MAX_SITE_GENERATIONS; i++)
		tpu_text_printf(&many, "Generation=g%d Like=v4\n", i);
	ck_assert(tpu_config_parse("f", many.data, &config, &err));
	assert_contains(err.text, "over the limit of 16 generations");
	tpu_text_clear(&many);
}

START_TEST(quoted_values_survive_flattening)
{
	static const char *const cases[][2] = {
		{ "TokenCommand=\"get 'a b' #1 \\\"", "get 'a b' #1 \\" },
		{ "TokenCommand='echo \"x\"'", "echo \"x\"" },
		{ "TokenCommand=\"a,\" Zone=z", "a," },
		{ "TokenCommand=A=b", "A=b" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_config *config = parse_config(cases[i][0]);
		struct tpu_config *copy = parse_config(config->flattened);

		ck_assert_str_eq(config->token_command, cases[i][1]);
		ck_assert_str_eq(copy->token_command, cases[i][1]);
		tpu_config_destroy(config);
		tpu_config_destroy(copy);
	}
}

static const char *const mistakes[][2] = {
	{ "# nothing\n", "f is empty" },
	{ "\n\r\nSpairCubes=1", "f:3: unknown key SpairCubes; did you mean SpareCubes?" },
	{ "Cub=c Pod=p", "did you mean Cube?" },
	{ "Pod=p SpareCubes=1", "SpareCubes belongs on a line without Pod=" },
	{ "Nodes=a", "Nodes belongs on a Cube line" },
	{ "Zone=a Zone=b", "Zone is given twice" },
	{ "Zone= Project=x", "Zone has no value" },
	{ "Zone=\"\"", "Zone has no value" },
	{ "Zone=\"a\nProject=\"b\"", "f:1: the quote after Zone= is not closed" },
	{ "Zone=“a”", "curly quotes" },
	{ "TokenCommand=get token", "'token' is not Key=Value; a value with spaces needs quotes" },
	{ "[fabric]", "f:1: '[fabric]' is not Key=Value" },
	{ "Include other.conf", "f:1: Include works only in a file" },
	{ "Fabric=comput",
	  "Fabric=comput: give one of compute, gke, static, exec (did you mean compute?)" },
	{ "MaxRecoveries=-1", "from 0 to 1000" },
	{ "FormTimeout=0", "seconds from 1" },
	{ "FormTimeout=99999999999999999999h", "seconds from 1" },
	{ "AllowPlainJobs=maybe", "yes or no" },
	{ "ChainProlog=prolog.sh", "full path" },
	{ "ChainProlog=/a\033[2J", "ChainProlog=/a?[2J: it holds a control character" },
	{ "ComputeEndpoint=file:///x", "give a URL" },
	{ "Zone=a/b", "a name starts with" },
	{ "TokenFile=/t\nTokenCommand=t", "f:2: keep only one of" },
	{ COMPUTE_POD, "f:1: pod p has Fabric=compute, which needs ComputeEndpoint=" },
	{ "ComputeEndpoint=http://h Zone=z\n" COMPUTE_POD, "needs Project=" },
	{ "ComputeEndpoint=http://h Project=x\n" COMPUTE_POD, "needs Zone=" },
	{ "ComputeEndpoint=http://h Project=x Zone=z\n" COMPUTE_POD, "needs TokenFile=" },
	{ "Fabric=exec\n" COMPUTE_POD, "needs FabricProgram=" },
	{ "Pod=p", "pod p needs Generation=" },
	{ "Pod=p Generation=v5pp", "(did you mean v5p?)" },
	{ "Pod=p Generation=tpu9\n" NEW, "or define it on an earlier line" },
	{ "Pod=p Generation=v4 Like=v5p", "Like belongs on a Generation line" },
	{ "Generation=v5litepod Like=v6e", "is built in" },
	{ "Generation=tpu9", "needs Like=" },
	{ "Generation=tpu-9 Like=v4", "lower-case letters and digits" },
	{ "Generation=9x Like=v4", "starts with a letter" },
	{ "Generation=abcdefghijklmnop Like=v4", "up to 15" },
	{ "Generation=tpu9 Like=v6e MaxChips=512", "MaxChips is for 3D" },
	{ NEW " PciDevice=1ae0:0076", "after 1ae0:" },
	{ NEW " Chiplets=3", "from 1 to 2" },
	{ NEW "\n" NEW, "f:2: generation tpu9 is defined twice" },
	{ NEW "\nGeneration=tpu10 Like=tpu9", "with a built-in one" },
	{ "Pod=p Generation=v3", "needs Fabric=static" },
	{ "Pod=p Generation=v6e ChipsPerHost=8", "needs Fabric=static" },
	{ "Pod=p Generation=v6e ChipsPerHost=2", "1, 4 or 8" },
	{ "Pod=p EndTime=2027-01-31T18:00:00", "with its zone" },
	{ "Pod=p EndTime=2027-02-30T18:00:00Z", "with its zone" },
	{ POD, "f:2: pod p has no Cube lines" },
	{ CUBE "Pod=p Generation=v4", "f:4: pod p is already listed at f:2" },
	{ POD "Cube=c Nodes=t[0-15]", "c needs Pod=" },
	{ POD "Cube=c Pod=p", "c needs Nodes=" },
	{ POD "Cube=c Pod=pp Nodes=t[0-15]", "f:3: there is no pod pp; did you mean p?" },
	{ POD "Cube=c Pod=p Nodes=t[0-14]", "f:3: cube c has 15 in Nodes, but a cube has 16" },
	{ POD "Cube=c Pod=p Nodes=t[0-15", "f:3: Nodes: 't[0-15' is not a host list" },
	{ POD "Cube=c Pod=p Nodes=t[0-14,3]", "host t3 is listed twice" },
	{ POD "Cube=c Pod=p Nodes=t[0-15] Instances=v[0-3]", "4 in Instances" },
	{ POD "Cube=c Pod=p Nodes=t[0-15] Instances=v[0-14],-", "t15 is in Nodes, but absent" },
	{ CUBE "Cube=d Pod=p Nodes=t[15-30]", "f:4: host t15 is already listed at f:3" },
	{ CUBE "Cube=c Pod=p Nodes=u[0-15]", "cube or slice c is already listed at f:3" },
	{ CUBE "Cube=d Pod=p Nodes=u[0-15] Instances=t[15-30]", "instance t15 is already" },
	{ CUBE "Cube=d Pod=p Nodes=u[0-15] InstanceGroup=c", "instance group c is already" },
	{ POD "Slice=s Pod=p Topology=2x2x1 Nodes=a", "Slice lines need Fabric=static" },
	{ STATIC_POD "Cube=c Pod=p Nodes=t[0-15]", "takes Slice lines" },
	{ STATIC_POD "Slice=s Pod=p Nodes=a", "needs Topology=" },
	{ STATIC_POD "Slice=s Pod=p Topology=8x4x4 Nodes=t[0-31]", "4x4x8" },
	{ STATIC_POD "Slice=s Pod=p Topology=2x2x2 Nodes=a", "a 2x2x2 has 2 hosts" },
	{ STATIC_POD "Slice=s Pod=p Topology=2x2x2 Nodes=a,-", "cannot have an absent host" },
	{ STATIC_POD "Slice=s Pod=p Topology=4x4x4 Twisted=yes Nodes=t[0-15]",
	  "cannot be twisted" },
	{ STATIC "Pod=p Generation=v6e\nSlice=s Pod=p Topology=1x1 Nodes=a", "ChipsPerHost=1" },
	{ EXEC_FABRIC "Pod=p Generation=v6e\nCube=a Pod=p Nodes=a\nCube=b Pod=p Nodes=b\n"
		      "Cube=c Pod=p Nodes=c\nCube=d Pod=p Nodes=d\nCube=e Pod=p Nodes=e",
	  "f:7: pod p is over the limit of 4 cubes" },
};

START_TEST(each_mistake_is_named_with_its_line_and_mend)
{
	for (size_t i = 0; i < TPU_COUNT(mistakes); i++) {
		struct tpu_config *config;
		struct tpu_error err;

		ck_assert_msg(tpu_config_parse("f", mistakes[i][0], &config, &err) == TPU_BAD_INPUT,
			      "accepted: %s", mistakes[i][0]);
		assert_contains(err.text, mistakes[i][1]);
		ck_assert_ptr_null(config);
		ck_assert_int_eq(tpu_config_parse("f", mistakes[i][0], &config, NULL),
				 TPU_BAD_INPUT);
	}
}

static void write_file(const char *path, const char *text)
{
	ck_assert_int_eq(tpu_file_replace(path, text, 0600, NULL), TPU_OK);
}

static void assert_load_fails(enum tpu_status status, const char *message)
{
	struct tpu_config *config;
	struct tpu_error err;

	ck_assert_int_eq(tpu_config_load("top", &config, &err), status);
	assert_contains(err.text, message);
}

static void enter_scratch(char *directory)
{
	ck_assert_int_eq(chdir(mkdtemp(directory)), 0);
	ck_assert_int_eq(mkdir("d", 0700), 0);
}

static void leave_scratch(const char *directory)
{
	static const char *const paths[] = { "top", "d/pods", "d/cubes", "d" };

	for (size_t i = 0; i < TPU_COUNT(paths); i++)
		remove(paths[i]);
	ck_assert_int_eq(rmdir(directory), 0);
}

START_TEST(includes_start_from_their_own_file_and_are_flattened)
{
	char directory[] = "/tmp/tpuslice-XXXXXX";
	struct tpu_config *config;

	enter_scratch(directory);
	assert_load_fails(TPU_NOT_FOUND, "cannot read top");
	write_file("top", EXEC_FABRIC "include d/pods");
	assert_load_fails(TPU_BAD_INPUT, "top:2: cannot read d/pods");
	write_file("d/pods", "Pod=p Generation=tpu7x\nInclude = \"cubes\"\n");
	write_file("d/cubes", "\nCube=c Pod=p Nodes=t[0-3]");
	assert_load_fails(TPU_BAD_INPUT, "d/cubes:2: cube c has 4");
	write_file("d/cubes", "Cube=c Pod=p Nodes=t[0-15]");
	ck_assert_int_eq(tpu_config_load("top", &config, NULL), TPU_OK);
	ck_assert_str_eq(config->flattened, CUBE);
	tpu_config_destroy(config);
	leave_scratch(directory);
}

START_TEST(files_that_would_hang_or_swell_the_controller_are_refused)
{
	char directory[] = "/tmp/tpuslice-XXXXXX";
	struct tpu_text many = { 0 };

	enter_scratch(directory);
	write_file("top", "Include top");
	assert_load_fails(TPU_BAD_INPUT, "does top include itself?");
	ck_assert_int_eq(mkfifo("d/pods", 0600), 0);
	write_file("top", "Include d/pods");
	assert_load_fails(TPU_IO, "not a regular file");
	write_file("d/cubes", "");
	for (int i = 0; i < TPU_CONFIG_MAX_FILES; i++)
		tpu_text_printf(&many, "Include d/cubes\n");
	write_file("top", tpu_text_peek(&many));
	assert_load_fails(TPU_BAD_INPUT, "top:1024: over the limit of 1024 files");
	ck_assert_int_eq(truncate("d/cubes", 2), 0);
	assert_load_fails(TPU_BAD_INPUT, "save it as UTF-8");
	ck_assert_int_eq(truncate("d/cubes", TPU_CONFIG_MAX_BYTES), 0);
	assert_load_fails(TPU_BAD_INPUT, "the files are over the limit");
	tpu_text_clear(&many);
	leave_scratch(directory);
}

START_TEST(the_file_is_beside_slurm_conf_unless_the_environment_says)
{
	char *path;

	unsetenv("TPUSLICE_CONF");
	path = tpu_config_path("/etc/slurm/slurm.conf");
	ck_assert_str_eq(path, "/etc/slurm/tpuslice.conf");
	free(path);
	setenv("TPUSLICE_CONF", "/x", 1);
	path = tpu_config_path("/etc/slurm/slurm.conf");
	ck_assert_str_eq(path, "/x");
	free(path);
}

TEST_SUITE("config", settings_have_defaults_units_and_a_last_word,
	   files_as_people_save_them_read_like_a_clean_one, quoted_values_survive_flattening,
	   a_site_defines_a_generation_by_its_differences,
	   each_mistake_is_named_with_its_line_and_mend,
	   includes_start_from_their_own_file_and_are_flattened,
	   files_that_would_hang_or_swell_the_controller_are_refused,
	   the_file_is_beside_slurm_conf_unless_the_environment_says)
