#include "tools/sandbox/emulator/base/clock.h"

#include <pthread.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_cond_t timer_started = PTHREAD_COND_INITIALIZER;
static struct timer *timers; /* soonest first */
static bool stopping;

double clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void wait_until(pthread_cond_t *condition, double deadline)
{
	struct timespec until = { .tv_sec = (time_t)deadline };

	until.tv_nsec = (long)((deadline - (double)until.tv_sec) * 1e9);
	pthread_cond_timedwait(condition, &lock, &until);
}

void clock_wake(void)
{
	pthread_cond_broadcast(&changed);
}

static void fire_due_timers(void)
{
	while (timers && timers->due <= clock_now()) {
		struct timer *timer = timers;

		timers = timer->next;
		timer->fire(timer->subject);
		clock_wake();
	}
}

void clock_lock(void)
{
	pthread_mutex_lock(&lock);
}

void clock_unlock(void)
{
	fire_due_timers();
	pthread_mutex_unlock(&lock);
}

bool clock_wait(double deadline)
{
	if (stopping || clock_now() >= deadline)
		return false;
	wait_until(&changed, deadline);
	return true;
}

static void timer_cancel(struct timer *timer)
{
	struct timer **link = &timers;

	while (*link && *link != timer)
		link = &(*link)->next;
	if (*link)
		*link = timer->next;
}

void timer_set(struct timer *timer, double due, void (*fire)(void *subject), void *subject)
{
	struct timer **link = &timers;

	timer_cancel(timer);
	*timer = (struct timer){ .due = due, .fire = fire, .subject = subject };
	while (*link && (*link)->due <= timer->due)
		link = &(*link)->next;
	timer->next = *link;
	*link = timer;
	if (due > clock_now())
		pthread_cond_signal(&timer_started);
}

void timer_start(struct timer *timer, double seconds, void (*fire)(void *subject), void *subject)
{
	timer_set(timer, clock_now() + seconds, fire, subject);
}

void *clock_run(void *unused)
{
	clock_lock();
	while (!stopping) {
		if (timers)
			wait_until(&timer_started, timers->due);
		else
			pthread_cond_wait(&timer_started, &lock);
		fire_due_timers();
	}
	clock_unlock();
	return unused;
}

void clock_stop(void)
{
	clock_lock();
	stopping = true;
	clock_wake();
	pthread_cond_signal(&timer_started);
	clock_unlock();
}
