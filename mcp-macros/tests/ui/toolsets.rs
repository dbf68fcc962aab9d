use mcp_macros::toolset;

struct Issues;
struct Token;

#[toolset]
impl Issues {
    #[tool]
    fn changes(&mut self) {}

    #[tool]
    fn consumes(self) {}

    #[tool(timeout = "30")]
    fn no_unit(&self) {}

    #[tool(result_budget = "large")]
    fn no_number(&self) {}

    #[tool]
    #[prompt]
    fn twice(&self) {}

    #[tool]
    fn mark_with_value(&self, #[from_ctx(token)] _token: Token) {}
}

#[toolset(types)]
impl Issues {
    #[tool]
    fn unmarked(&self, _token: Token) {}

    #[tool]
    fn no_extractor(&self, #[from_ctx] _token: Token) {}

    #[tool]
    async fn bad_result(&self) -> Token {
        Token
    }
}

#[toolset(empty)]
impl Issues {}

#[toolset(name = "issues")]
impl Issues {
    #[tool]
    fn fine(&self) {}
}

#[toolset]
impl Clone for Issues {
    fn clone(&self) -> Self {
        Self
    }
}

#[toolset]
struct NoBlock;

fn main() {
    let _ = Issues.toolset();
}
