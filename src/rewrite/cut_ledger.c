#include "rewrite/cut_ledger.h"

#include "analysis/memory/replay.h"
#include "support/set.h"

struct site_sums {
    struct tally tallies[CHANGE_COUNT];
    bool has_news;
};

static struct site_sums *sums_of(struct cut_ledger *ledger, uint64_t site)
{
    site = min_u64(site, MAX_SITES);
    while (BUFFER_COUNT(&ledger->sites, struct site_sums) <= site)
        must_push(&ledger->sites, sizeof(struct site_sums));
    struct site_sums *sums = &BUFFER_ITEMS(&ledger->sites, struct site_sums)[site];
    sums->has_news = ledger->has_news = true;
    return sums;
}

// It frees the message.
static void put_message(struct rewriter *rewriter, uint32_t field, struct buffer *message)
{
    struct buffer packet = {0};
    size_t outer = proto_open(&packet, PACKET_LEDGER);
    proto_put_bytes(&packet, field, message->data, message->size);
    proto_close(&packet, outer);
    rewriter_put(rewriter,
                 (struct bytes){must_have(packet.failed || message->failed ? NULL : packet.data),
                                packet.size});
    buffer_free(&packet);
    buffer_free(message);
}

void cut_ledger_flush(struct cut_ledger *ledger, struct rewriter *rewriter, uint64_t time_ns)
{
    for (size_t site = 0; ledger->has_news && site < BUFFER_COUNT(&ledger->sites, struct site_sums);
         site++) {
        struct site_sums *sums = &BUFFER_ITEMS(&ledger->sites, struct site_sums)[site];
        if (!sums->has_news)
            continue;
        struct buffer message = {0};
        proto_put_varint(&message, SUMS_SITE, site);
        proto_put_varint(&message, SUMS_TIME, time_ns);
        proto_put_varint(&message, SUMS_ARE_TOTALS, true);
        size_t list = proto_open(&message, SUMS_TALLIES);
        for (size_t change = 0; change < CHANGE_COUNT; change++) {
            proto_append_varint(&message, sums->tallies[change].bytes);
            proto_append_varint(&message, sums->tallies[change].count);
        }
        proto_close(&message, list);
        put_message(rewriter, LEDGER_SUMS, &message);
        sums->has_news = false;
    }
    ledger->has_news = false;
}

static void take_history(struct cut_ledger *ledger, struct rewriter *rewriter, struct bytes history,
                         struct cut_window window)
{
    struct buffer kept = {0}, message = {0};
    uint64_t time_ns = proto_find(history, HISTORY_START).value, last_ns = window.from_ns;
    struct bytes in = proto_find(history, HISTORY_CHANGES).bytes;
    for (uint64_t subject, delay_ns, bytes, detail;
         proto_take_varint(&in, &subject) && proto_take_varint(&in, &delay_ns) &&
         proto_take_varint(&in, &bytes) && proto_take_varint(&in, &detail) &&
         (time_ns += delay_ns) <= window.to_ns;) {
        if (time_ns < window.from_ns) {
            tally_add(&sums_of(ledger, subject / CHANGE_COUNT)->tallies[subject % CHANGE_COUNT],
                      (struct tally){bytes, 1});
            continue;
        }
        const uint64_t numbers[] = {subject, time_ns - last_ns, bytes, detail};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            proto_append_varint(&kept, numbers[i]);
        last_ns = time_ns;
    }
    if (kept.size) {
        cut_ledger_flush(ledger, rewriter, window.from_ns);
        proto_put_varint(&message, HISTORY_START, window.from_ns);
        proto_put_bytes(&message, HISTORY_CHANGES, kept.data, kept.size);
        put_message(rewriter, LEDGER_HISTORY, &message);
    }
    buffer_free(&kept);
}

static void take_early_sums(struct cut_ledger *ledger, struct bytes message)
{
    struct site_sums *sums = sums_of(ledger, proto_find(message, SUMS_SITE).value);
    if (proto_find(message, SUMS_ARE_TOTALS).value)
        memset(sums->tallies, 0, sizeof sums->tallies);
    struct bytes in = proto_find(message, SUMS_TALLIES).bytes;
    struct tally more;
    for (size_t change = 0; change < CHANGE_COUNT && proto_take_varint(&in, &more.bytes) &&
                            proto_take_varint(&in, &more.count);
         change++)
        tally_add(&sums->tallies[change], more);
}

void cut_ledger_take(struct cut_ledger *ledger, struct rewriter *rewriter, struct bytes packet,
                     struct cut_window window)
{
    struct bytes fields = proto_find(packet, PACKET_LEDGER).bytes;
    struct proto_field field = {0};
    proto_next(&fields, &field);
    bool has_time = field.number == LEDGER_SUMS || field.number == LEDGER_READING;
    uint64_t time_ns =
        proto_find(field.bytes, field.number == LEDGER_SUMS ? SUMS_TIME : READING_TIME).value;
    if (field.number == LEDGER_HISTORY) {
        take_history(ledger, rewriter, field.bytes, window);
    } else if (field.number == LEDGER_SUMS && time_ns < window.from_ns) {
        take_early_sums(ledger, field.bytes);
    } else if (!has_time || (time_ns >= window.from_ns && time_ns <= window.to_ns)) {
        if (field.number == LEDGER_SUMS)
            cut_ledger_flush(ledger, rewriter, window.from_ns);
        rewriter_put(rewriter, packet);
    }
}

void cut_ledger_free(struct cut_ledger *ledger)
{
    buffer_free(&ledger->sites);
    ledger->has_news = false;
}
