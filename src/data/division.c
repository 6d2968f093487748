// Writes a division into a recipe, and reads it back with a check on every number, since a recipe comes from a file.
#include "data/division.h"

void division_to_json(Division division, json_t *data) {
    json_object_set_new(data, "packing", json_string(division.packing == PACKING_CROP ? "crop" : "split"));
    DataPosition end = division.end;
    if (division.is_shuffled)
        json_object_set_new(
            data, "shuffled",
            json_pack("{s:f, s:f}", "held_out", division.shares.held_out, "used", division.shares.used));
    else
        json_object_set_new(data, "end",
                            json_pack("[III]", (json_int_t)end.file, (json_int_t)end.document, (json_int_t)end.byte));
}

bool division_from_json(const json_t *data, Division *division) {
    *division = (Division){.packing = strcmp(json_text(data, "packing"), "crop") == 0 ? PACKING_CROP : PACKING_SPLIT};
    Shares *shares = &division->shares;
    if (!json_unpack((json_t *)data, "{s:{s:F, s:F}}", "shuffled", "held_out", &shares->held_out, "used",
                     &shares->used)) {
        division->is_shuffled = true;
        return shares->held_out >= 0 && shares->held_out < 1 && shares->used > 0 && shares->used <= 1;
    }
    json_int_t file, document, byte;
    if (json_unpack((json_t *)data, "{s:[III]}", "end", &file, &document, &byte) != 0) return false;
    division->end = (DataPosition){.file = file, .document = document, .byte = byte};
    return file >= 0 && document >= 0 && byte >= 0;
}
