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
#define GROUPS_AROUND_GAP "(" GROUP "(:" GROUP ")*)?::(" GROUP "(:" GROUP ")*)?"
#define EIGHT_GROUPS_AHEAD ":*(" HEX "+:+){7}" HEX
#define IPV6 GROUP "(:" GROUP "){7}|(?!" EIGHT_GROUPS_AHEAD ")" GROUPS_AROUND_GAP "|::ffff:" IPV4

// A label that begins like xn-- would have to be valid Punycode, and a last label of digits makes an IP address.
#define LABEL "(?!..--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define HOSTNAME "(" LABEL "\\.)*(?=[a-zA-Z])" LABEL
#define EMAIL "(?=[^@]{1,64}@)[\\w+-]([.']?[\\w+-])*@(" LABEL "\\.)+[a-zA-Z]{2,24}"
enum { MAX_HOSTNAME = 253, MAX_EMAIL = 254 };

#define URI_CHARACTER "([\\w.~!$&'()*+,;=:@/-]|%" HEX HEX ")"
#define URI_END URI_CHARACTER "*(\\?(" URI_CHARACTER "|\\?)*)?(#(" URI_CHARACTER "|\\?)*)?"
#define PORT "(:([1-5]\\d{4}|[1-9]\\d{0,3}))?"
#define AUTHORITY "//(" HOSTNAME "|" IPV4 "|\\[(" IPV6 ")\\])" PORT
#define URL "[a-z][a-z0-9+.-]{0,15}:" AUTHORITY "((?=[/?#])" URI_END ")?"
#define URI URL "|(mailto|news|urn|tel):(?=[\\w+])" URI_END
#define RELATIVE_URI "(?!//|[^/?#]*:)" URI_END

#define SEXTET "[a-zA-Z0-9+/]"
#define BASE64 "(" SEXTET "{4})*(" SEXTET "[AQgw]==|" SEXTET "{2}[AEIMQUYcgkosw048]=)?"

#define WHOLE(pattern) "^(" pattern ")$"

static const StringFormat FORMATS[] = {
    {"date", WHOLE(DATE), 0},
    {"time", WHOLE(TIME), 0},
    {"date-time", WHOLE(DATE "T" TIME), 0},
    {"duration", WHOLE(DURATION), 0},
    {"uuid", WHOLE(UUID(HEX, HEX)), 0},
    {"uuid1", WHOLE(VERSIONED_UUID("1")), 0},
    {"uuid3", WHOLE(VERSIONED_UUID("3")), 0},
    {"uuid4", WHOLE(VERSIONED_UUID("4")), 0},
    {"uuid5", WHOLE(VERSIONED_UUID("5")), 0},
    {"uuid7", WHOLE(VERSIONED_UUID("7")), 0},
    {"ipv4", WHOLE(IPV4), 0},
    {"ipv6", WHOLE(IPV6), 0},
    {"ipvanyaddress", WHOLE(IPV4 "|" IPV6), 0},
    {"hostname", WHOLE(HOSTNAME), MAX_HOSTNAME},
    {"email", WHOLE(EMAIL), MAX_EMAIL},
    {"uri", WHOLE(URI), 0},
    {"uri-reference", WHOLE(URI "|" RELATIVE_URI), 0},
    {"json-pointer", WHOLE("(/([^~/]|~[01])*)*"), 0},
    {"base64", WHOLE(BASE64), 0},
    // Pydantic's, for secrets, bytes and paths.
    {"password", NULL, 0},
    {"binary", NULL, 0},
    {"path", NULL, 0},
};

const StringFormat *string_format_named(const char *name) {
    for (int i = 0; i < COUNT_OF(FORMATS); i++)
        if (!strcmp(FORMATS[i].name, name)) return &FORMATS[i];
    return NULL;
}
