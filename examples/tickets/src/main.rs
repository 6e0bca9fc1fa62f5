//! Takes a ticket from a real ensemble: `cargo run -- 127.0.0.1:2181`.

use zoosim_client::Client;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let hosts = std::env::args().nth(1).ok_or("usage: tickets HOSTS")?;
    let zk = Client::connect(&hosts).await.map_err(|error| error.to_string())?;
    println!("{}", tickets::take(&zk).await?);
    zk.close().await;
    Ok(())
}
