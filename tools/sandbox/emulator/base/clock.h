/*
 * The emulator's one lock and its timers. All state is read and changed under the lock, and every
 * function here but clock_now, clock_lock, clock_run and clock_stop expects it to be held.
 */
#pragma once

#include <stdbool.h>

/* Embedded in whatever it serves, which must outlive its firing. Starting it again moves it. */
struct timer {
	double due;
	void (*fire)(void *subject);
	void *subject;
	struct timer *next;
};

/* Seconds since the epoch. */
double clock_now(void);

void clock_lock(void);
/* Fires the timers that are due first, so what takes no time is over before the next request. */
void clock_unlock(void);

/* Gives up the lock until a timer fires or the deadline comes. False if it is time to leave. */
bool clock_wait(double deadline);

/* Ends every clock_wait early, as a timer does. */
void clock_wake(void);

void timer_start(struct timer *timer, double seconds, void (*fire)(void *subject), void *subject);
void timer_set(struct timer *timer, double due, void (*fire)(void *subject), void *subject);

/* A thread's body: fires timers until clock_stop, which also ends every clock_wait. */
void *clock_run(void *unused);
void clock_stop(void);
