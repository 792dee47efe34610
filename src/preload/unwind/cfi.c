// The formats are those of DWARF 5, section 6.4, and of the Linux Standard Base's .eh_frame.
#include "preload/unwind/cfi.h"

#include "base/os/cpu.h"

#include <string.h>

enum pointer_encoding {
    POINTER_ULEB = 0x01,
    POINTER_SIZE_MASK = 0x07,
    POINTER_IS_SIGNED = 0x08,
    POINTER_BASE_MASK = 0x70,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_TABLE_ENTRY = 0x3b, // 32 bits, signed, from the header's start.
};

enum instruction {
    DO_NOTHING = 0x00,
    DO_ADVANCE_1 = 0x02,
    DO_ADVANCE_2,
    DO_ADVANCE_4,
    DO_OFFSET_EXTENDED,
    DO_RESTORE_EXTENDED,
    DO_UNDEFINED,
    DO_SAME_VALUE,
    DO_REGISTER,
    DO_REMEMBER_STATE,
    DO_RESTORE_STATE,
    DO_DEF_CFA,
    DO_DEF_CFA_REGISTER,
    DO_DEF_CFA_OFFSET,
    DO_DEF_CFA_EXPRESSION,
    DO_EXPRESSION,
    DO_OFFSET_EXTENDED_SF,
    DO_DEF_CFA_SF,
    DO_DEF_CFA_OFFSET_SF,
    DO_TOGGLE_SIGNING = 0x2d, // Of the return address, on aarch64.
    DO_ARGS_SIZE = 0x2e,
    // These hold an operand in their low six bits.
    DO_ADVANCE = 0x40,
    DO_OFFSET = 0x80,
    DO_RESTORE = 0xc0,
};

enum {
    OPERATOR_DEREFERENCE = 0x06,
    OPERATOR_FP_PLUS = 0x70 + DWARF_FRAME_POINTER,
    MAX_REMEMBERED = 8
};

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

struct machine {
    uint64_t code_unit;
    int64_t data_unit;
    uint64_t return_register;
    uint8_t encoding;
    bool has_augmentation;
    uintptr_t location;
    struct frame_rule rule; // A `return_offset` of zero means that there is no caller.
    struct frame_rule initial;
    struct frame_rule remembered[MAX_REMEMBERED];
    size_t depth;
};

static void skip(struct cursor *in, uint64_t size)
{
    in->at += min_u64(size, (size_t)(in->end - in->at));
}

static uint64_t take(struct cursor *in, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, in->at, min_u64(size, (size_t)(in->end - in->at)));
    skip(in, size);
    return value;
}

static uint64_t extend_sign(uint64_t value, size_t bits)
{
    return bits < 64 && (value >> (bits - 1) & 1) ? value | UINT64_MAX << bits : value;
}

static uint64_t take_leb(struct cursor *in, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    size_t bits = 0;
    for (; byte >= 0x80 && bits < 64; bits += 7) {
        byte = take(in, 1);
        value |= (byte & 0x7f) << bits;
    }
    return is_signed ? extend_sign(value, bits) : value;
}

static uint64_t take_pointer(struct cursor *in, uint8_t encoding)
{
    uintptr_t base = (encoding & POINTER_BASE_MASK) == POINTER_FROM_ITSELF ? (uintptr_t)in->at : 0;
    unsigned form = encoding & POINTER_SIZE_MASK;
    if (form == POINTER_ULEB)
        return base + take_leb(in, encoding & POINTER_IS_SIGNED);
    size_t size = form == 2 ? 2 : (form == 3 ? 4 : 8);
    uint64_t value = take(in, size);
    return base + (encoding & POINTER_IS_SIGNED ? extend_sign(value, 8 * size) : value);
}

static struct cursor take_block(struct cursor *in)
{
    uint64_t size = take_leb(in, false);
    const uint8_t *start = in->at;
    skip(in, size);
    return (struct cursor){start, in->at};
}

static void save_register(struct machine *machine, uint64_t number, enum fp_rule how,
                          int64_t offset)
{
    if (number == DWARF_FRAME_POINTER) {
        machine->rule.fp = how;
        machine->rule.fp_offset = (int32_t)offset;
    } else if (number == machine->return_register) {
        machine->rule.return_offset = how == FP_FROM_CFA ? (int32_t)offset : 0;
    }
}

static void restore_register(struct machine *machine, uint64_t number)
{
    if (number == DWARF_FRAME_POINTER)
        save_register(machine, number, machine->initial.fp, machine->initial.fp_offset);
    else
        save_register(machine, number, FP_FROM_CFA, machine->initial.return_offset);
}

static void set_cfa_register(struct machine *machine, uint64_t number)
{
    enum cfa_rule other = number == DWARF_FRAME_POINTER ? CFA_FROM_FP : CFA_NONE;
    machine->rule.cfa = number == DWARF_STACK_POINTER ? CFA_FROM_SP : other;
}

// Compilers write expressions only for realigned stacks, and only of these two shapes.
static void define_cfa_by_expression(struct machine *machine, struct cursor expression)
{
    bool is_from_fp = take(&expression, 1) == OPERATOR_FP_PLUS;
    machine->rule.cfa_offset = (int32_t)take_leb(&expression, true);
    bool is_stored = take(&expression, 1) == OPERATOR_DEREFERENCE;
    machine->rule.cfa =
        is_from_fp && is_stored && expression.at == expression.end ? CFA_BEHIND_FP : CFA_NONE;
}

static void save_by_expression(struct machine *machine, uint64_t number, struct cursor expression)
{
    bool is_from_fp = take(&expression, 1) == OPERATOR_FP_PLUS;
    int64_t offset = (int64_t)take_leb(&expression, true);
    save_register(machine, number,
                  is_from_fp && expression.at == expression.end ? FP_FROM_FP : FP_LOST, offset);
}

static int64_t take_offset(const struct machine *machine, struct cursor *in, bool is_signed)
{
    return (int64_t)(take_leb(in, is_signed) * (uint64_t)machine->data_unit);
}

// Runs an instruction whose first operand is a register.
static void run_on_register(struct machine *machine, unsigned instruction, uint64_t number,
                            struct cursor *in)
{
    if (instruction == DO_OFFSET_EXTENDED || instruction == DO_OFFSET_EXTENDED_SF)
        save_register(machine, number, FP_FROM_CFA,
                      take_offset(machine, in, instruction == DO_OFFSET_EXTENDED_SF));
    else if (instruction == DO_RESTORE_EXTENDED)
        restore_register(machine, number);
    else if (instruction == DO_EXPRESSION)
        save_by_expression(machine, number, take_block(in));
    else if (instruction >= DO_DEF_CFA)
        set_cfa_register(machine, number);
    else
        save_register(machine, number, instruction == DO_SAME_VALUE ? FP_UNCHANGED : FP_LOST, 0);

    if (instruction == DO_DEF_CFA)
        machine->rule.cfa_offset = (int32_t)take_leb(in, false);
    else if (instruction == DO_DEF_CFA_SF)
        machine->rule.cfa_offset = (int32_t)take_offset(machine, in, true);
    else if (instruction == DO_REGISTER)
        take_leb(in, false);
}

// False for an instruction that it does not know.
static bool run_instruction(struct machine *machine, struct cursor *in)
{
    unsigned byte = (unsigned)take(in, 1), operand = byte % DO_ADVANCE;
    switch (byte >= DO_ADVANCE ? byte - operand : byte) {
    case DO_NOTHING:
    case DO_TOGGLE_SIGNING:
        return true;
    case DO_ADVANCE:
        machine->location += operand * machine->code_unit;
        return true;
    case DO_ADVANCE_1 ... DO_ADVANCE_4:
        machine->location += take(in, (size_t)1 << (byte - DO_ADVANCE_1)) * machine->code_unit;
        return true;
    case DO_OFFSET:
        run_on_register(machine, DO_OFFSET_EXTENDED, operand, in);
        return true;
    case DO_RESTORE:
        restore_register(machine, operand);
        return true;
    case DO_OFFSET_EXTENDED ... DO_REGISTER:
    case DO_DEF_CFA ... DO_DEF_CFA_REGISTER:
    case DO_EXPRESSION ... DO_DEF_CFA_SF:
        run_on_register(machine, byte, take_leb(in, false), in);
        return true;
    case DO_REMEMBER_STATE:
        if (machine->depth < MAX_REMEMBERED)
            machine->remembered[machine->depth] = machine->rule;
        return machine->depth++ < MAX_REMEMBERED;
    case DO_RESTORE_STATE:
        if (machine->depth == 0)
            return false;
        machine->rule = machine->remembered[--machine->depth];
        return true;
    case DO_DEF_CFA_OFFSET:
        machine->rule.cfa_offset = (int32_t)take_leb(in, false);
        return true;
    case DO_DEF_CFA_OFFSET_SF:
        machine->rule.cfa_offset = (int32_t)take_offset(machine, in, true);
        return true;
    case DO_DEF_CFA_EXPRESSION:
        define_cfa_by_expression(machine, take_block(in));
        return true;
    case DO_ARGS_SIZE:
        take_leb(in, false);
        return true;
    default:
        return false;
    }
}

static bool run_up_to(struct machine *machine, struct cursor in, uintptr_t address)
{
    while (in.at < in.end && machine->location <= address)
        if (!run_instruction(machine, &in))
            return false;
    return true;
}

// The 64-bit form of the length is never used in .eh_frame, and gives an empty entry.
static struct cursor open_entry(const uint8_t *entry)
{
    uint32_t size;
    memcpy(&size, entry, sizeof size);
    return (struct cursor){entry + sizeof size,
                           entry + sizeof size + (size == UINT32_MAX ? 0 : size)};
}

static bool run_common_entry(struct machine *machine, struct cursor in)
{
    skip(&in, sizeof(uint32_t));
    uint64_t version = take(&in, 1);
    const uint8_t *letters = in.at;
    while (take(&in, 1))
        continue;
    machine->code_unit = take_leb(&in, false);
    machine->data_unit = (int64_t)take_leb(&in, true);
    machine->return_register = version == 1 ? take(&in, 1) : take_leb(&in, false);
    if (in.at == in.end || (*letters && *letters != 'z'))
        return false;
    machine->has_augmentation = *letters == 'z';
    struct cursor data = machine->has_augmentation ? take_block(&in) : in;
    for (; *letters; letters++) {
        if (*letters == 'R')
            machine->encoding = (uint8_t)take(&data, 1);
        else if (*letters == 'P')
            take_pointer(&data, (uint8_t)take(&data, 1));
        else if (*letters == 'L')
            skip(&data, 1);
    }
    bool is_known = run_up_to(machine, in, UINTPTR_MAX);
    machine->initial = machine->rule;
    return is_known;
}

// The last function that starts at or before the address.
static const uint8_t *find_entry(const uint8_t *header, uintptr_t address, uintptr_t *start)
{
    struct cursor in = {header + 4, header + 4 + 2 * sizeof(uint64_t)};
    if (header[0] != 1 || header[3] != POINTER_TABLE_ENTRY)
        return NULL;
    take_pointer(&in, header[1]);
    const uint8_t *found = NULL;
    for (size_t low = 0, high = take_pointer(&in, header[2]); low < high;) {
        size_t middle = low + (high - low) / 2;
        struct {
            int32_t start, entry;
        } row;
        memcpy(&row, in.at + middle * sizeof row, sizeof row);
        if ((uintptr_t)header + (uintptr_t)(intptr_t)row.start <= address) {
            found = header + row.entry;
            *start = (uintptr_t)header + (uintptr_t)(intptr_t)row.start;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

uintptr_t cfi_find_rule(const struct module *module, uintptr_t address, struct frame_rule *rule)
{
    const ElfW(Phdr) *table = module_segment(module, PT_GNU_EH_FRAME);
    uintptr_t start = 0;
    const uint8_t *entry =
        table ? find_entry(as_pointer(module->base + table->p_vaddr), address, &start) : NULL;
    if (!entry)
        return 0;
    struct cursor in = open_entry(entry);
    const uint8_t *link = in.at;
    uint64_t distance = take(&in, sizeof(uint32_t));
    struct machine machine = {0};
    if (!distance || !run_common_entry(&machine, open_entry(link - distance)))
        return 0;
    machine.location = take_pointer(&in, machine.encoding);
    if (address - machine.location >= take_pointer(&in, machine.encoding & ~POINTER_BASE_MASK))
        return 0;
    if (machine.has_augmentation)
        take_block(&in);
    bool has_caller = run_up_to(&machine, in, address) && machine.rule.return_offset;
    *rule = has_caller ? machine.rule : (struct frame_rule){0};
    return start;
}
