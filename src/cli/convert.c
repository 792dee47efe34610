#include "base/files.h"
#include "base/output_path.h"
#include "cli/cli.h"
#include "cli/inputs.h"
#include "cli/text.h"
#include "trace/packet_writer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct conversion {
    struct packet_reader reader;
    struct packet_writer writer;
    FILE *file;
    uint64_t size;
};

static bool store_output(struct conversion *conversion)
{
    struct buffer *output = &conversion->writer.output;
    if (packet_writer_failed(&conversion->writer))
        cli_out_of_memory();
    size_t size = output->size;
    output->size = 0;
    conversion->size += size;
    return size == 0 || fwrite(output->data, 1, size, conversion->file) == size;
}

// The notice needs a time and a free sequence id. The first sequence has the trace's first time,
// and the id below it is kept for the notice. The packets before it wait in the open chunk.
static void add_notice(struct packet_writer *writer, struct bytes first_of_sequence)
{
    struct bytes snapshot = proto_find(first_of_sequence, PACKET_CLOCK_SNAPSHOT).bytes;
    struct bytes clock = proto_find(snapshot, SNAPSHOT_CLOCK).bytes;
    packet_writer_add_notice(writer,
                             (uint32_t)proto_find(first_of_sequence, PACKET_SEQUENCE_ID).value - 1,
                             proto_find(clock, CLOCK_FIELD_TIMESTAMP).value);
}

// False if the output could not be written.
static bool copy_packets(struct conversion *conversion, enum compression compression)
{
    struct packet_reader *reader = &conversion->reader;
    struct packet_writer *writer = &conversion->writer;
    packet_writer_start(writer, compression, (struct trace_identity){0});
    bool has_notice = false;
    for (struct bytes packet; packet_reader_next(reader, &packet);) {
        if (!has_notice && proto_find(packet, PACKET_SEQUENCE_ID).value) {
            add_notice(writer, packet);
            has_notice = true;
        }
        // A chunk must not pass the limit because of one large packet.
        if (writer->packets.size + packet.size > TRACE_MAX_CHUNK / 2)
            packet_writer_flush(writer);
        size_t start = packet_open(writer);
        buffer_append(&writer->packets, packet.data, packet.size);
        packet_close(writer, start);
        if (!store_output(conversion))
            return false;
    }
    // A trace that was cut stays marked as cut.
    (reader->state == READ_COMPLETE ? packet_writer_complete : packet_writer_flush)(writer);
    return store_output(conversion) &&
           fseek(conversion->file, HEADER_UNSTORED_OFFSET, SEEK_SET) == 0 &&
           fwrite(&reader->unstored_calls, sizeof(uint64_t), 1, conversion->file) == 1;
}

static int convert(const char *input, const char *output, enum compression compression)
{
    struct conversion conversion = {.file = fopen(output, "wbxe")};
    if (!conversion.file) {
        cli_error("cannot create %s: %s", output,
                  errno == EEXIST ? "it exists; remove it, or choose another name"
                                  : strerror(errno));
        return EXIT_FAILED;
    }
    struct open_input opened = inputs_open(&conversion.reader, input);
    int error = copy_packets(&conversion, compression) ? 0 : errno;
    if (fclose(conversion.file) != 0 && !error)
        error = errno;
    if (error)
        cli_error("cannot write %s: %s", output, strerror(error));
    bool is_read = inputs_close(&conversion.reader, opened, input);
    if (error || !conversion.reader.has_header)
        unlink(output);
    else
        cli_error("wrote %s (%s)%s", output, format_bytes(conversion.size).text,
                  is_read ? "" : ", with what came before the damage");

    packet_writer_free(&conversion.writer);
    return is_read && !error ? EXIT_OK : EXIT_FAILED;
}

static char *default_output(const char *input, enum compression compression)
{
    size_t stem = strlen(input) - (text_ends_with(input, ".gz") ? strlen(".gz") : 0);
    size_t extension = strlen(TRACE_EXTENSION);
    if (stem > extension && strncmp(input + stem - extension, TRACE_EXTENSION, extension) == 0)
        stem -= extension;
    return cli_format("%.*s.%s" TRACE_EXTENSION, (int)stem, input,
                      setting_keyword("compress", (int)compression).text);
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"compress", required_argument, NULL, 'c'},
                                          HELP_OPTION,
                                          {0}};
    static struct settings settings = {.compression = COMPRESSION_DEFLATE};
    const char *output = NULL;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        char problem[SETTING_PROBLEM_MAX];
        if (option == 'o')
            output = optarg;
        else if (!settings_set(&settings, setting_for_flag("compress"), "--compress", optarg,
                               problem))
            cli_usage_error("%s", problem);
    }
    if (argc - optind != 1 || inputs_is_folder(argv[optind]))
        cli_usage_error("give one trace file");
    if (output ? strcmp(output, "-") == 0 : strcmp(argv[optind], "-") == 0)
        cli_usage_error("give a file to write with -o");
    enum compression compression = (enum compression)settings.compression;
    char *path = output ? cli_format("%s", output) : default_output(argv[optind], compression);
    int status = convert(argv[optind], path, compression);
    free(path);
    return status;
}

const struct verb convert_verb = {
    "convert",
    "recompress a trace, for Perfetto before v58",
    "usage: cutrace convert [OPTIONS] TRACE\n"
    "\n"
    "Writes a copy of a trace with another compression. It never overwrites a file.\n"
    "\n"
    "  -o, --output FILE             the copy (NAME.deflate.pftrace for NAME.pftrace)\n"
    "  --compress deflate|zstd|none  deflate, the default, opens in every Perfetto\n"
    "\n"
    "Example:\n"
    "  cutrace convert run.pftrace -o old-perfetto.pftrace\n",
    run,
};
