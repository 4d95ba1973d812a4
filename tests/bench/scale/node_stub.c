/*
 * Answers slurmctld for every node of a cluster, on one loopback port, and runs nothing: jobs stay
 * RUNNING until cancelled. Usage: node-stub PORT
 */
#include "select_tpuslice/slurm/slurm.h"

#include <netinet/in.h>
#include <signal.h>

#include "src/common/forward.h"
#include "src/common/slurm_protocol_api.h"
#include "src/common/slurm_protocol_pack.h"

#if TPU_SLURM_SINCE(25, 5)
#include "src/interfaces/conn.h"
#define connection_fd(connection) conn_g_get_fd(connection)
#define connection_close(connection) conn_g_destroy((connection), true)
#if TPU_SLURM_SINCE(25, 11)
#define message_connection(message) ((message)->conn)
#else
#define message_connection(message) ((message)->tls_conn)
#endif
#else
#define connection_fd(connection) (connection)
#define connection_close(connection) close(connection)
#define message_connection(message) ((message)->conn_fd)
#endif

static buf_t *read_frame(int fd)
{
	uint32_t length;
	buf_t *frame;

	if (recv(fd, &length, sizeof(length), MSG_WAITALL) != sizeof(length))
		return NULL;
	length = ntohl(length);
	frame = init_buf(length);
	if (frame && recv(fd, get_buf_data(frame), length, MSG_WAITALL) != (ssize_t)length)
		FREE_NULL_BUFFER(frame);
	return frame;
}

/* Any other answer to the end of a job would leave it COMPLETING until an epilog reported. */
static int result_for(uint16_t type)
{
	bool ends_job = type == REQUEST_TERMINATE_JOB || type == REQUEST_KILL_TIMELIMIT ||
			type == REQUEST_KILL_PREEMPTED;

	return ends_job ? ESLURMD_KILL_JOB_ALREADY_COMPLETE : SLURM_SUCCESS;
}

/* The replies of the nodes that this one should have forwarded the message to. */
static list_t *forwarded_replies(const header_t *header)
{
	__auto_type hosts = hostlist_create(header->forward.nodelist);
	list_t *replies = list_create(destroy_data_info);
	char *host;

	while ((host = hostlist_shift(hosts))) {
		ret_data_info_t *reply = xmalloc(sizeof(*reply));
		return_code_msg_t *result = xmalloc(sizeof(*result));

		result->return_code = result_for(header->msg_type);
		reply->type = RESPONSE_SLURM_RC;
		reply->node_name = xstrdup(host);
		reply->data = result;
		list_append(replies, reply);
		free(host);
	}
	hostlist_destroy(hosts);
	return replies;
}

static void answer(slurm_msg_t *message, int fd)
{
	buf_t *frame = read_frame(fd);
	header_t header;

	if (frame && unpack_header(&header, frame) == SLURM_SUCCESS) {
		set_buf_offset(frame, 0);
		if (slurm_unpack_received_msg(message, fd, frame) == SLURM_SUCCESS) {
			if (header.forward.cnt)
				message->ret_list = forwarded_replies(&header);
			slurm_send_rc_msg(message, result_for(header.msg_type));
		}
		xfree(header.forward.nodelist);
	}
	FREE_NULL_BUFFER(frame);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (argc != 2)
		return EXIT_FAILURE;
	slurm_init(NULL);
	signal(SIGPIPE, SIG_IGN);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = htons(strtoul(argv[1], NULL, 10));
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    listen(listener, SOMAXCONN) != 0) {
		perror("node-stub");
		return EXIT_FAILURE;
	}
	for (;;) {
		slurm_msg_t message;
		slurm_addr_t peer;

		slurm_msg_t_init(&message);
		message_connection(&message) = slurm_accept_msg_conn(listener, &peer);
		answer(&message, connection_fd(message_connection(&message)));
		connection_close(message_connection(&message));
		message_connection(&message) = 0;
		slurm_free_msg_members(&message);
	}
}
