#include "metrics/chart.h"

#include <math.h>

enum { WIDTH = 460, HEIGHT = 250, LEFT = 62, RIGHT = 20, TOP = 10, BOTTOM = 38 };
enum { MAX_POINTS = 300, MAX_DOTS = 30 };

typedef struct {
    double min, max, tick;
    double from, to; // on the page
} Axis;

void add_escaped(Text *page, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            text_printf(page, "&#%d;", *text);
        else
            text_append(page, text, 1);
    }
}

void add_compact(Text *page, double value) {
    static const char *const suffixes[] = {"", "k", "M", "B", "T"};
    int power = 0;
    for (; fabs(value) >= 1e3 && power + 1 < COUNT_OF(suffixes); power++) value /= 1e3;
    text_printf(page, "%.4g%s", value, suffixes[power]);
}

// From a multiple of a round number to another, in about five ticks.
static Axis axis_over(double min, double max, double min_tick, double from, double to) {
    double span = fmax(max - min, max > min ? 0.004 * fabs(max) : max != 0 ? 0.1 * fabs(max) : 1);
    double unit = pow(10, floor(log10(span / 5))), rough = span / 5 / unit;
    double tick = fmax(min_tick, unit * (rough > 5 ? 10 : rough > 2 ? 5 : rough > 1 ? 2 : 1));
    double first = floor(min / tick + 1e-9), last = fmax(first + 1, ceil(max / tick - 1e-9));
    return (Axis){first * tick, last * tick, tick, from, to};
}

static double place(Axis axis, double value) {
    return axis.from + (axis.to - axis.from) * (value - axis.min) / (axis.max - axis.min);
}

static void add_ticks(Text *page, Axis axis, bool is_upright) {
    for (long i = lround(axis.min / axis.tick); i <= lround(axis.max / axis.tick); i++) {
        double at = place(axis, (double)i * axis.tick);
        if (is_upright)
            text_printf(page, "<path class=grid d='M%d %.1fH%d'/><text text-anchor=end x=%d y=%.1f>", LEFT, at,
                        WIDTH - RIGHT, LEFT - 7, at + 4);
        else
            text_printf(page, "<text text-anchor=middle x=%.1f y=%d>", at, HEIGHT - BOTTOM + 17);
        add_compact(page, (double)i * axis.tick);
        text_add(page, "</text>");
    }
}

// A long curve is drawn as the means of equal stretches.
static size_t drawn_count(const Curve *curve) { return MIN(curve->points.count, MAX_POINTS); }

static Point drawn_point(const Curve *curve, size_t index) {
    size_t begin = index * curve->points.count / drawn_count(curve),
           end = (index + 1) * curve->points.count / drawn_count(curve);
    Point mean = {0};
    for (size_t i = begin; i < end; i++) {
        mean.x += curve->points.items[i].x / (double)(end - begin);
        mean.y += curve->points.items[i].y / (double)(end - begin);
    }
    return mean;
}

static void add_curve(Text *page, const Curve *curve, Axis x, Axis y) {
    text_printf(page, "<g class=c%d><polyline points='", curve->colour % CHART_COLOURS);
    for (size_t i = 0; i < drawn_count(curve); i++)
        text_printf(page, "%.1f,%.1f ", place(x, drawn_point(curve, i).x), place(y, drawn_point(curve, i).y));
    text_add(page, "'><title>");
    add_escaped(page, curve->name);
    text_add(page, "</title></polyline>");
    for (size_t i = 0; i < curve->points.count && curve->points.count <= MAX_DOTS; i++) {
        Point point = curve->points.items[i];
        text_printf(page, "<circle cx=%.1f cy=%.1f r=2.5><title>step %.0f: %.6g</title></circle>", place(x, point.x),
                    place(y, point.y), point.x, point.y);
    }
    text_add(page, "</g>");
}

void add_chart(Text *page, const char *title, const Curve *curves, size_t count) {
    double last_step = 0, min = INFINITY, max = -INFINITY;
    for (const Curve *curve = curves; curve < curves + count; curve++)
        for (size_t i = 0; i < drawn_count(curve); i++) {
            Point point = drawn_point(curve, i);
            last_step = fmax(last_step, point.x);
            min = fmin(min, point.y);
            max = fmax(max, point.y);
        }
    if (!isfinite(max - min)) return;
    Axis x = axis_over(0, last_step, 1, LEFT, WIDTH - RIGHT), y = axis_over(min, max, 1e-9, HEIGHT - BOTTOM, TOP);
    text_printf(page, "<figure><figcaption>%s</figcaption><svg role=img aria-label='%s' viewBox='0 0 %d %d'>", title,
                title, WIDTH, HEIGHT);
    add_ticks(page, x, false);
    add_ticks(page, y, true);
    text_printf(page, "<text text-anchor=middle x=%d y=%d>step</text>", (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4);
    for (size_t i = 0; i < count; i++)
        if (curves[i].points.count) add_curve(page, &curves[i], x, y);
    text_add(page, "</svg></figure>\n");
}
