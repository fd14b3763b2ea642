/* Floating-point modes that a host may leave a thread in. None may change a result. */
#ifndef CONFORMANCE_MODES_H
#define CONFORMANCE_MODES_H

/* Puts this thread in the next of the modes that are not the default. */
void take_next_mode(void);

/* Puts another thread in that mode. */
void take_present_mode(void);

/* Complains unless the thread is in that mode still. */
void expect_same_mode(const char *command);

#endif
