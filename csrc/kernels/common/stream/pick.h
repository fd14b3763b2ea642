/* A gather as byte shuffles. A kernel set first defines `Block` and `shuffled(source, order)`. */
static void pick_lines(char *y, const char *x, int64_t lines, int64_t length, int64_t pitch,
                       const Pick *picks, int depth) {
    for (int64_t line = 0; line < lines; line++, x += pitch, y += length) {
        const Pick *next = picks;
        for (int64_t at = 0; at < length; at += PICK_BYTES) {
            Block block = {0};
            for (int i = 0; i < depth; i++, next++) block |= shuffled(x + next->source, next->order);
            memcpy(y + (at + PICK_BYTES < length ? at : length - PICK_BYTES), &block, PICK_BYTES);
        }
    }
}
