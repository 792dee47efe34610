#include "preload/sources/host/python_threads.h"

#include "base/map.h"
#include "base/os/clock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_STATES = 1024,
    MOST_LINKS = 2 * PYTHON_MAX_FRAMES,
    PTHREAD_SIZE = 1024,
    FRAME_SIZE = 112
};

// The start of struct _gil_runtime_state. Its condition variable and mutex follow.
struct gil_head {
    uint64_t interval_us, last_holder;
    int32_t locked;
};

enum {
    GIL_SIZE = 168
};

struct link {
    uint64_t address;
    _Alignas(8) uint8_t frame[FRAME_SIZE];
};

static uint64_t word_at(const uint8_t *object, size_t offset)
{
    return load_integer(object + offset, sizeof(uint64_t));
}

// This thread's own pthread_t shows where glibc keeps the id, or zero. It follows two pointers, so
// it starts a word. The upper half of a pointer may well equal an id, and must not be taken for it.
static size_t find_tid_offset(const struct copier *copier)
{
    uint64_t own[PTHREAD_SIZE / sizeof(uint64_t)];
    uint32_t self = (uint32_t)syscall(SYS_gettid);
    if (!copier_read(copier, pthread_self(), own, sizeof own))
        return 0;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if ((uint32_t)own[i] == self)
            return i * sizeof *own;
    return 0;
}

// Before 3.11 a state has only its pthread_t.
static int tid_of(struct python_reader *reader, uint64_t pthread)
{
    int tid = 0;
    reader->tid_offset = reader->tid_offset ?: find_tid_offset(&reader->copier);
    bool is_read = reader->tid_offset &&
                   copier_read(&reader->copier, pthread + reader->tid_offset, &tid, sizeof tid);
    return is_read ? tid : 0;
}

static uint64_t innermost_frame(const struct python_reader *reader, uint64_t state)
{
    const struct python_layout *layout = reader->interpreter->layout;
    const struct copier *copier = &reader->copier;
    if (layout->thread_frame)
        return copier_word(copier, state + layout->thread_frame);
    return copier_word(copier,
                       copier_word(copier, state + layout->thread_cframe) + layout->cframe_frame);
}

// A thread that has yet to start has no frame, and may have its maker's id.
size_t python_list_threads(struct python_reader *reader, struct python_thread *threads, size_t most)
{
    const struct python_layout *layout = reader->interpreter->layout;
    uint64_t interpreter = atomic_load(reader->interpreter->live_state);
    uint64_t state = copier_word(&reader->copier, interpreter + layout->interpreter_threads);
    size_t count = 0;
    for (size_t steps = 0; state && steps < MOST_STATES; steps++) {
        uint8_t copy[UINT8_MAX + sizeof(uint64_t)];
        if (!copier_read(&reader->copier, state, copy, layout->thread_id + sizeof(uint64_t)) ||
            word_at(copy, PYTHON_THREAD_INTERPRETER) != interpreter)
            break;
        int tid =
            innermost_frame(reader, state) ? tid_of(reader, word_at(copy, layout->thread_id)) : 0;
        // The newest come first, and the oldest matter most.
        if (tid > 0)
            threads[count++ % most] = (struct python_thread){state, tid};
        state = word_at(copy, PYTHON_THREAD_NEXT);
    }
    return min_u64(count, most);
}

struct gil python_read_gil(const struct python_reader *reader)
{
    const struct python_layout *layout = reader->interpreter->layout;
    const struct copier *copier = &reader->copier;
    uint64_t interpreter = atomic_load(reader->interpreter->live_state);
    uint64_t address = copier_word(copier, interpreter + layout->interpreter_to_gil) + layout->gil;
    struct gil_head gil;
    if (!copier_read(copier, address, &gil, sizeof gil) || (uint32_t)gil.locked > 1 ||
        !gil.interval_us || gil.interval_us > UINT32_MAX)
        return (struct gil){0};
    return (struct gil){
        address, address + GIL_SIZE, gil.locked ? gil.last_holder : 0,
        (uint32_t)copier_word(copier, interpreter + layout->interpreter_collecting) == 1};
}

// Innermost first. Zero if some link is bad.
static size_t read_links(struct python_reader *reader, uint64_t state, struct link *links)
{
    const struct python_layout *layout = reader->interpreter->layout;
    size_t size = max_u64(layout->frame_position, 72) + sizeof(uint64_t), count = 0;
    for (uint64_t at = innermost_frame(reader, state); at && count < MOST_LINKS; count++) {
        links[count].address = at;
        if (!copier_read(&reader->copier, at, links[count].frame, size))
            return 0;
        at = word_at(links[count].frame, layout->frame_previous);
    }
    return count;
}

static uint64_t position_of(const struct python_layout *layout, const uint8_t *frame)
{
    return load_integer(frame + layout->frame_position,
                        layout->code_bytecode ? sizeof(uint64_t) : sizeof(uint32_t));
}

// A memo saves most of the reads. It lasts about a second, since addresses are reused.
static bool identify(struct python_reader *reader, const uint8_t *frame, frame_id *id)
{
    const struct python_layout *layout = reader->interpreter->layout;
    uint64_t address = python_code_of(layout, frame), position = position_of(layout, frame);
    reader->copier.used = 0;
    const uint8_t *code =
        copier_take(&reader->copier, address, layout->code_lines + sizeof address);
    if (!code || word_at(code, PYTHON_OBJECT_TYPE) != (uintptr_t)reader->interpreter->code_type)
        return false;
    // From 3.11 on, the position is an address in or just before the code's instructions.
    if (layout->code_bytecode &&
        (position - address - layout->code_bytecode + 2) / 2 > word_at(code, PYTHON_OBJECT_LENGTH))
        return false;
    uint64_t facts[] = {address,
                        position,
                        word_at(code, layout->code_name),
                        word_at(code, layout->code_file),
                        word_at(code, layout->code_lines),
                        clock_now_ns() / NS_PER_SECOND};
    uint64_t key = hash_text((const char *)facts, sizeof facts);
    struct frame_memo *memo = &reader->memos[key % PYTHON_MEMO_SIZE];
    if (memo->key != key) {
        if (!python_identify_copy(reader->interpreter, &reader->copier, frame, id) || !*id)
            return false;
        *memo = (struct frame_memo){key, *id};
    }
    *id = memo->frame;
    return true;
}

// The chain is read twice, and only the outer part that held still counts. Its last frame may have
// moved on to another line, but then whatever it had called is gone.
static size_t count_steady(const struct python_layout *layout, const struct link *first_end,
                           const struct link *second_end, size_t most)
{
    size_t count = 0;
    while (count < most) {
        const struct link *first = first_end - 1 - count, *second = second_end - 1 - count;
        if (first->address != second->address ||
            python_code_of(layout, first->frame) != python_code_of(layout, second->frame))
            break;
        count++;
        if (!python_is_shim(layout, first->frame) &&
            position_of(layout, first->frame) != position_of(layout, second->frame))
            break;
    }
    return count;
}

stack_id python_sample_stack(struct python_reader *reader, uint64_t state, uint64_t *root)
{
    const struct python_layout *layout = reader->interpreter->layout;
    struct link links[MOST_LINKS], again[MOST_LINKS];
    size_t count = read_links(reader, state, links), recount = read_links(reader, state, again);
    size_t steady = count_steady(layout, links + count, again + recount, min_u64(count, recount));
    frame_id frames[MOST_LINKS];
    size_t depth = 0;
    for (const struct link *link = links + count - steady; link < links + count; link++) {
        if (python_is_shim(layout, link->frame))
            continue;
        if (!identify(reader, link->frame, &frames[depth]))
            return 0;
        depth += frames[depth] != PYTHON_HIDDEN_FRAME;
        *root = link->address;
    }
    return depth ? intern(frames, depth * sizeof *frames, STACKS_ARENA_LIMIT) : 0;
}
