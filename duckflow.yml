# The Python suite shares tests/, and has SQL files of its own.
test-paths: [tests/data]
