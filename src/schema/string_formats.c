// Where validators disagree about a format, its pattern takes only what they all accept: no leap second, no year 0,
// no quoted name in an address, and so on.
#include "schema/string_formats.h"

#include "base/memory.h"

#define YEAR "(?!0000)\\d{4}"
#define MULTIPLE_OF_FOUR "(0[48]|[2468][048]|[13579][26])" // from 04 to 96
#define LEAP_DAY "(\\d\\d" MULTIPLE_OF_FOUR "|" MULTIPLE_OF_FOUR "00)-02-29"
#define OTHER_DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" OTHER_DAY "|" LEAP_DAY ")"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

#define AMOUNT "\\d{1,4}"
#define SECONDS AMOUNT "S"
#define MINUTES AMOUNT "M(" SECONDS ")?"
#define DURATION_TIME "T(" AMOUNT "H(" MINUTES ")?|" MINUTES "|" SECONDS ")"
#define MONTHS AMOUNT "M(" AMOUNT "D)?"
#define DURATION_DATE "(" AMOUNT "Y(" MONTHS ")?|" MONTHS "|" AMOUNT "D)"
#define DURATION "P(" DURATION_DATE "(" DURATION_TIME ")?|" DURATION_TIME "|" AMOUNT "W)"

#define HEX "[0-9a-fA-F]"
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define VERSIONED_UUID(version) UUID(version, "[89abAB]")

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define IPV6                                                                                                           \
    GROUP "(:" GROUP                                                                                                   \
          "){7}|::" GROUPS(6) "|" GROUP "::" GROUPS(5) "|(" GROUP ":){2}:" GROUPS(4) "|(" GROUP ":){3}:" GROUPS(       \
              3) "|(" GROUP ":){4}:" GROUPS(2) "|(" GROUP ":){5}:" GROUPS(1) "|(" GROUP                                \
                                                                             ":){6}:" GROUPS(0) "|(" GROUP             \
                                                                                                ":){7}:|::ffff:" IPV4

// A host name's length is not counted, since that would multiply the states. Its labels are few and short instead.
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,24}"
#define TOP_LEVEL_DOMAIN "[a-zA-Z]{2,24}"
#define HOSTNAME "(" LABEL "\\.){0,4}[a-zA-Z](-?[a-zA-Z0-9]){0,24}"
#define DOMAIN "(" LABEL "\\.){1,4}" TOP_LEVEL_DOMAIN
#define EMAIL "[\\w+-](\\.?[\\w+-]){0,31}@" DOMAIN

#define URI_CHARACTER "([\\w.~!$&'()*+,;=:@/-]|%" HEX HEX ")"
#define URI_END URI_CHARACTER "*(\\?(" URI_CHARACTER "|\\?)*)?(#(" URI_CHARACTER "|\\?)*)?"
#define PORT "(:([1-5]\\d{4}|[1-9]\\d{0,3}))?"
#define URI                                                                                                            \
    "[a-z][a-z0-9+.-]{0,15}://(" HOSTNAME "|" IPV4 ")" PORT "((?=[/?#])" URI_END                                       \
    ")?|(mailto|urn|tel):(?=\\w|\\+)" URI_END
#define RELATIVE_URI "(?!//|[^/?#]*:)" URI_END

#define WHOLE(pattern) "^(" pattern ")$"

static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date", WHOLE(DATE)},
    {"time", WHOLE(TIME)},
    {"date-time", WHOLE(DATE "T" TIME)},
    {"duration", WHOLE(DURATION)},
    {"uuid", WHOLE(UUID(HEX, HEX))},
    {"uuid1", WHOLE(VERSIONED_UUID("1"))},
    {"uuid3", WHOLE(VERSIONED_UUID("3"))},
    {"uuid4", WHOLE(VERSIONED_UUID("4"))},
    {"uuid5", WHOLE(VERSIONED_UUID("5"))},
    {"uuid7", WHOLE(VERSIONED_UUID("7"))},
    {"ipv4", WHOLE(IPV4)},
    {"ipv6", WHOLE(IPV6)},
    {"ipvanyaddress", WHOLE(IPV4 "|" IPV6)},
    {"hostname", WHOLE(HOSTNAME)},
    {"email", WHOLE(EMAIL)},
    {"uri", WHOLE(URI)},
    {"uri-reference", WHOLE(URI "|" RELATIVE_URI)},
    {"json-pointer", WHOLE("(/([^~/]|~[01])*)*")},
    // Pydantic's, for secrets, bytes and paths.
    {"password", ""},
    {"binary", ""},
    {"path", ""},
};

const char *string_format_pattern(const char *name) {
    for (int i = 0; i < COUNT_OF(FORMATS); i++)
        if (!strcmp(FORMATS[i].name, name)) return FORMATS[i].pattern;
    return NULL;
}
