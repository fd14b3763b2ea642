/* Plays a tape against libtessera. Status 0 is a pass, 1 a failure, and 2 a bad tape. */
#include <string.h>

#include "tape.h"

static void play_case(void) {
    drop_models();
    begin_case(read_word());
}

static const struct {
    const char *name;
    void (*play)(void);
} COMMANDS[] = {
    {"case", play_case}, {"option", play_option},   {"load", play_load},
    {"run", play_run},   {"strided", play_strided},
};

int main(int count, char **arguments) {
    if (count != 2) give_up("usage:", "replay TAPE");
    open_tape(arguments[1]);
    printf("%s-endian:", host_is_big_endian() ? "big" : "little");
    for (size_t set = 0; tsr_kernel_set(set); set++) printf(" %s", tsr_kernel_set(set));
    printf("\n");
    fflush(stdout);
    for (Word word; next_command(&word);) {
        size_t at = 0;
        while (strcmp(word.text, COMMANDS[at].name))
            if (++at == sizeof COMMANDS / sizeof *COMMANDS) give_up("no command is", word.text);
        COMMANDS[at].play();
    }
    drop_models();
    return print_score();
}
