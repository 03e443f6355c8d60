package core

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	// periodFirst matches the Chinese word order "每分钟100次".
	periodFirst = regexp.MustCompile(`[每毎] ?(\d* ?\p{Han}+?) ?(?:最多)? ?(\d[\d,.]*[千万萬]?) ?(?:次|回|[个個](?:请求|請求))`)

	// A longer word comes before any word that it begins with.
	hanWords = strings.NewReplacer(
		"次请求", "r", "次請求", "r", "个请求", "r", "個請求", "r", "请求", "r", "請求", "r", "次", "r", "回", "r",
		"/每", "/", "每", "/", "千", "e3", "万", "e4", "萬", "e4",
		"毫秒", "ms", "秒钟", "s", "秒鐘", "s", "秒", "s", "分钟", "min", "分鐘", "min", "分", "min",
		"个小时", "h", "個小時", "h", "小时", "h", "小時", "h", "時間", "h", "时", "h", "時", "h",
		"天", "day", "日", "day", "星期", "week", "周", "week", "週", "week",
		"个月", "month", "個月", "month", "月", "month", "年", "year",
	)
)

// normalize undoes what editors and input methods do to typed text, and translates Chinese units.
func normalize(text string) string {
	text = strings.Join(strings.Fields(strings.Map(plainRune, text)), " ")
	return hanWords.Replace(periodFirst.ReplaceAllString(text, "$2/$1"))
}

func plainRune(r rune) rune {
	switch {
	case r == '\n' || r == '\r':
		return ';'
	case r == '。':
		return '.'
	case r == '、':
		return ','
	case r == '‘' || r == '’':
		return '\''
	case r >= '！' && r <= '～':
		return r - '！' + '!'
	case r == '`' || (r != '\'' && unicode.Is(unicode.Quotation_Mark, r)):
		return '"'
	case r == '−' || unicode.Is(unicode.Dash, r):
		return '-'
	case unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}
