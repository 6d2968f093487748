// Chooses a chart's axes, and draws its ticks and curves.
#include "metrics/chart.h"

#include <math.h>

// In SVG units. LEFT, RIGHT, TOP and BOTTOM are the margins around the plot.
enum { WIDTH = 460, HEIGHT = 250, LEFT = 62, RIGHT = 20, TOP = 10, BOTTOM = 38 };
enum { MAX_POINTS = 300 }; // a longer curve is averaged down to this many
enum { MAX_DOTS = 30 };    // a curve with up to this many points gets a dot, with a tooltip, on each
enum { USUAL_TICKS = 5 };

void add_escaped_slice(Text *page, Slice text) {
    for (size_t i = 0; i < text.size; i++) {
        if (strchr("<>&\"'", text.data[i])) // and NUL, whose reference a browser shows as U+FFFD
            text_printf(page, "&#%d;", text.data[i]);
        else
            text_append(page, &text.data[i], 1);
    }
}

void add_escaped(Text *page, const char *text) { add_escaped_slice(page, slice_of(text)); }

void add_compact(Text *page, double value) {
    static const char *const suffixes[] = {"", "k", "M", "B", "T"};
    int power = 0; // of 1000
    while (fabs(value) >= 1e3 && power + 1 < COUNT_OF(suffixes)) {
        value /= 1e3;
        power++;
    }
    text_printf(page, "%.4g%s", value, suffixes[power]);
}

// ---- Axes ----

typedef struct {
    double min, max; // both are multiples of the tick
    double tick;
    double page_min, page_max; // where min and max are drawn
} Axis;

// Data that is flat, or nearly so, gets a wider span, so that the ticks' labels still differ in four digits.
static double span_to_show(double min, double max) {
    if (max > min) return fmax(max - min, 0.004 * fabs(max));
    return max != 0 ? 0.1 * fabs(max) : 1;
}

// Rounds up to 1, 2 or 5 times a power of ten.
static double round_tick(double rough) {
    double unit = pow(10, floor(log10(rough)));
    double multiple = rough / unit;
    if (multiple > 5) return unit * 10;
    if (multiple > 2) return unit * 5;
    if (multiple > 1) return unit * 2;
    return unit;
}

static Axis axis_over(double min, double max, double min_tick, double page_min, double page_max) {
    const double slack = 1e-9; // so that a rounding error in a value that lies on a tick adds no tick
    double tick = fmax(min_tick, round_tick(span_to_show(min, max) / USUAL_TICKS));
    double first = floor(min / tick + slack);
    double last = fmax(first + 1, ceil(max / tick - slack));
    return (Axis){.min = first * tick, .max = last * tick, .tick = tick, .page_min = page_min, .page_max = page_max};
}

static double to_page(Axis axis, double value) {
    return axis.page_min + (axis.page_max - axis.page_min) * (value - axis.min) / (axis.max - axis.min);
}

// Each tick has a label, and on the vertical axis also a grid line.
static void add_ticks(Text *page, Axis axis, bool is_vertical) {
    for (long i = lround(axis.min / axis.tick); i <= lround(axis.max / axis.tick); i++) {
        double value = (double)i * axis.tick;
        double at = to_page(axis, value);
        if (is_vertical) {
            text_printf(page, "<path class=grid d='M%d %.1fH%d'/>", LEFT, at, WIDTH - RIGHT);
            text_printf(page, "<text text-anchor=end x=%d y=%.1f>", LEFT - 7, at + 4);
        } else {
            text_printf(page, "<text text-anchor=middle x=%.1f y=%d>", at, HEIGHT - BOTTOM + 17);
        }
        add_compact(page, value);
        text_add(page, "</text>");
    }
}

// ---- Curves ----

static size_t drawn_count(const Curve *curve) { return MIN(curve->points.count, MAX_POINTS); }

// The mean of one of drawn_count equal stretches of the curve.
static Point drawn_point(const Curve *curve, size_t index) {
    size_t begin = index * curve->points.count / drawn_count(curve);
    size_t end = (index + 1) * curve->points.count / drawn_count(curve);
    Point mean = {0};
    for (size_t i = begin; i < end; i++) {
        mean.x += curve->points.items[i].x / (double)(end - begin);
        mean.y += curve->points.items[i].y / (double)(end - begin);
    }
    return mean;
}

static void add_dots(Text *page, const Curve *curve, Axis x, Axis y) {
    for (size_t i = 0; i < curve->points.count; i++) {
        Point point = curve->points.items[i];
        text_printf(page, "<circle cx=%.1f cy=%.1f r=2.5>", to_page(x, point.x), to_page(y, point.y));
        text_printf(page, "<title>step %.0f: %.6g</title></circle>", point.x, point.y);
    }
}

static void add_curve(Text *page, const Curve *curve, Axis x, Axis y) {
    text_printf(page, "<g class=c%d><polyline points='", curve->colour % CHART_COLOURS);
    for (size_t i = 0; i < drawn_count(curve); i++) {
        Point point = drawn_point(curve, i);
        text_printf(page, "%.1f,%.1f ", to_page(x, point.x), to_page(y, point.y));
    }
    text_add(page, "'><title>");
    add_escaped(page, curve->name);
    text_add(page, "</title></polyline>");
    if (curve->points.count <= MAX_DOTS) add_dots(page, curve, x, y);
    text_add(page, "</g>");
}

void add_chart(Text *page, const char *title, const Curve *curves, size_t count) {
    double last_step = 0;
    double min = INFINITY, max = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < drawn_count(&curves[i]); j++) {
            Point point = drawn_point(&curves[i], j);
            last_step = fmax(last_step, point.x);
            min = fmin(min, point.y);
            max = fmax(max, point.y);
        }
    }
    if (!isfinite(max - min)) return; // no points, or a range that no axis can hold

    Axis x = axis_over(0, last_step, 1, LEFT, WIDTH - RIGHT);
    Axis y = axis_over(min, max, 1e-9, HEIGHT - BOTTOM, TOP); // SVG's y grows downward
    text_printf(page, "<figure><figcaption>%s</figcaption>", title);
    text_printf(page, "<svg role=img aria-label='%s' viewBox='0 0 %d %d'>", title, WIDTH, HEIGHT);
    add_ticks(page, x, false);
    add_ticks(page, y, true);
    text_printf(page, "<text text-anchor=middle x=%d y=%d>step</text>", (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4);
    for (size_t i = 0; i < count; i++)
        if (curves[i].points.count) add_curve(page, &curves[i], x, y);
    text_add(page, "</svg></figure>\n");
}
